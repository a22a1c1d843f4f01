"""A Chromium for the page's tests. `python -m tests.support.browser` fetches one ahead of them.

Playwright's own download comes from a CDN that a closed network may not reach. So on Debian the
distribution's package is unpacked into Berth's cache, which needs no root and installs nothing.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from berth.sandbox.tools import cache_folder

_ON_PATH = ("chromium", "chromium-browser", "google-chrome")
_PACKAGES = ("chromium-headless-shell", "fonts-dejavu-core")


def launch_options():
    """For Playwright's `chromium.launch`."""
    for name in _ON_PATH:
        if path := shutil.which(name):
            return {"executable_path": path}
    if platform.freedesktop_os_release()["ID"] == "debian":
        return _debians()
    install = [sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"]
    subprocess.run(install, check=True)
    return {}


def _debians():
    root = cache_folder() / "chromium"
    finished = root / ".installed"
    if not finished.exists():
        shutil.rmtree(root, ignore_errors=True)
        _unpack_packages(root)
        finished.touch()
    libraries = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu")]
    libraries += root.glob("usr/lib/*-linux-gnu/pulseaudio")
    fonts = root / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>/usr/share/fonts</dir><dir>{root}/usr/share/fonts</dir>"
        f"<cachedir>{root}/font-cache</cachedir></fontconfig>"
    )
    environment = {
        **os.environ,
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "FONTCONFIG_FILE": str(fonts),
    }
    return {
        "executable_path": root / "usr/lib/chromium/chromium-headless-shell",
        "env": environment,
    }


def _unpack_packages(root):
    """With each dependency that this machine lacks. apt keeps its state in a scratch folder."""
    print(f"Downloading Debian's Chromium into {root}", file=sys.stderr)
    root.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("lists/partial", "archives/partial"):
            Path(scratch, folder).mkdir(parents=True)
        apt = [
            *("apt-get", "-qq"),
            *("-o", f"Dir::State::Lists={scratch}/lists"),
            *("-o", f"Dir::Cache={scratch}"),
            *("-o", "Debug::NoLocking=true"),
        ]
        subprocess.run([*apt, "update"], check=True)
        download = ["install", "--download-only", "--no-install-recommends", "--reinstall"]
        subprocess.run([*apt, *download, *_PACKAGES], check=True)
        for package in Path(scratch, "archives").glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


if __name__ == "__main__":
    launch_options()
