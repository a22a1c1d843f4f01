import subprocess
import sys


def berth(*arguments, stdin=b"", env=None):
    """Run the real command. No mistake of a user's may end in a traceback."""
    command = [sys.executable, "-m", "berth", *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, env=env, timeout=120)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr
    return result
