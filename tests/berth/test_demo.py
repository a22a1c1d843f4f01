import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from berth.sandbox import tools
from berth.sandbox.processes import wait_for
from tests.support.cli import berth


def processes_in(folder):
    """The sandbox's processes all run in its folder."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if (entry / "cwd").readlink().is_relative_to(folder):
                found[int(entry.name)] = (entry / "cmdline").read_text()
        except OSError:
            continue
    return found


@pytest.fixture
def start_demo(tmp_path):
    started = []

    def start(*flags):
        env = {**os.environ, "TMPDIR": str(tmp_path), "KUBECONFIG": str(tmp_path / "missing")}
        command = [sys.executable, "-m", "berth", "demo", *flags]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, env=env, **output))
        return started[-1]

    yield start
    for demo in started:
        with demo:
            demo.kill()


def pid_of(program, folder):
    def find():
        return next((pid for pid, line in processes_in(folder).items() if program in line), None)

    return wait_for(find, program)


def test_the_demo_shows_each_act_stays_up_and_leaves_nothing(start_demo, tmp_path):
    demo = start_demo("--keep")
    lines = []
    while not lines or "scorer's page" not in lines[-1]:
        lines.append(demo.stdout.readline())
        assert lines[-1], "".join(lines)
    output = "".join(lines)
    kubectl, status, explain, check = (
        subprocess.run(shlex.split(line), text=True, capture_output=True, check=False)
        for line in lines[-5:-1]
    )

    def explains_a_settled_site():
        said = subprocess.run(explain.args, text=True, capture_output=True, check=True).stdout
        return "feed at solar 78 W +6 W this pod, tolerance 85 W" in said

    # The last raise keeps its room for a window.
    wait_for(explains_a_settled_site, "explain to show the solar site with nothing kept")

    demo.send_signal(signal.SIGINT)

    rows = [[cell.strip() for cell in line.split("│")] for line in lines if "│" in line]
    assert {row[1]: row[4] for row in rows if row[1]} == {
        "Pod": "Node",
        "api": "plain",
        "batch": "eco",
        "keep-cool": "draining",
        "needs-cpu": "fast",
        "shop-web": "shop",
        "shop-build": "builder",
    }
    assert "require joulie.io/power-profile NotIn [eco]" in output
    assert 'Did you mean "performance"?' in output
    assert "13 are running, and the fleet draws 297 W" in output
    # There are some 16 observations, and on a busy machine use and watts are polled apart.
    learnt = re.search(r"has learnt (\d+) W a core, and charges (\d+) W", output)
    assert (8 <= int(learnt[1]) <= 24, int(learnt[2]) >= 12) == (True, True), learnt[0]
    assert re.search(r"grid +219 W +225 W\s+solar +78 W +85 W", output)
    assert re.search(r"cloudy +60 W +5\d W +burst-\w+ to 0\.\d+ cores", output)
    assert re.search(r"clear again +85 W +78 W +\n", output)
    assert "0 pods were evicted" in output
    assert [each.returncode for each in (kubectl, status, explain, check)] == [0, 0, 0, 1]
    assert "shop-build" in kubectl.stdout
    assert "Bound to plain" in explain.stdout
    assert "It gets no pods: temperature is 91" in check.stdout
    assert demo.wait() == 130
    wait_for(lambda: not processes_in(tmp_path), "the processes to end", timeout=10)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_half_way_leaves_no_process(start_demo, tmp_path, how):
    demo = start_demo()
    pid_of("kube-apiserver", tmp_path)

    demo.send_signal(how)

    assert "Traceback" not in demo.communicate()[0]
    wait_for(lambda: not processes_in(tmp_path), "the processes to end", timeout=10)


def test_a_failure_half_way_is_reported_and_leaves_no_process(start_demo, tmp_path):
    demo = start_demo()

    os.kill(pid_of("kube-apiserver", tmp_path), signal.SIGKILL)

    assert "Error: kube-apiserver exited with code -9" in demo.communicate()[0]
    assert demo.returncode == 1
    assert not processes_in(tmp_path)


def test_a_failed_download_says_what_to_do(tmp_path):
    dead_proxy = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), "http://127.0.0.1:1")

    result = berth(
        "demo", env={"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path), **dead_proxy}
    )

    assert result.returncode == 1
    assert "Could not install etcd" in result.stderr
    assert "Check the network connection" in result.stderr


def test_an_unsupported_platform_is_named(monkeypatch):
    monkeypatch.setattr(tools.platform, "system", lambda: "Darwin")

    with pytest.raises(tools.SandboxError, match=r"needs Linux .* this is Darwin"):
        tools.tool("etcd")
