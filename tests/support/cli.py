import json
import os
import subprocess
import tempfile
from pathlib import Path

from berth.sandbox.tools import tool
from tests.support.forks import FORKS, run_berth


def berth(*arguments, stdin=b"", env=None):
    """Run the real command, in a process of its own. No mistake may end in a traceback."""
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_bytes(stdin)
        child = FORKS.Process(target=run_berth, args=(arguments, streams, dict(env or os.environ)))
        child.start()
        child.join(120)
        child.kill()
        output, errors = (each.read_bytes().decode() for each in streams[1:])
    assert "Traceback" not in errors
    return subprocess.CompletedProcess(arguments, child.exitcode, output, errors)


def run_check(lab, config, *flags):
    file = lab.plane.sandbox.write("config.json", json.dumps(config))
    return berth("check", "--config", file, "--kubeconfig", lab.plane.kubeconfig, *flags)


def check(lab, config, *flags):
    """The exit code of `berth check`, and its output on one line."""
    result = run_check(lab, config, *flags)
    return result.returncode, " ".join(result.stdout.split()) + result.stderr


def kubectl(lab, *arguments):
    command = [
        tool("kubectl"),
        "--kubeconfig",
        lab.plane.kubeconfig,
        "-n",
        lab.namespace,
        *arguments,
    ]
    result = subprocess.run(command, env=lab.plane.sandbox.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
