import json
import subprocess
import sys


def berth(*arguments, stdin=b"", env=None):
    """Run the real command. No mistake of a user's may end in a traceback."""
    command = [sys.executable, "-m", "berth", *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, env=env, timeout=120)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr
    return result


def check(lab, config, *flags):
    """The exit code of `berth check`, and its output on one line."""
    file = lab.plane.sandbox.write("config.json", json.dumps(config))
    result = berth("check", "--config", file, "--kubeconfig", lab.plane.kubeconfig, *flags)
    return result.returncode, " ".join(result.stdout.split()) + result.stderr
