import subprocess
import sys

from berth.sandbox.processes import free_port


def test_a_port_that_another_sandbox_has_yet_to_listen_on_is_not_given_out():
    taken = free_port()
    program = f"""
import random
from berth.sandbox.processes import free_port
draws = iter([{taken}, *range(20000, 32000)])
random.SystemRandom.choice = lambda *_: next(draws)
print(free_port())
"""

    given = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)

    assert int(given.stdout) != taken
