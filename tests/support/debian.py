"""Debian's packages, unpacked into Berth's cache. That needs no root, and installs nothing."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from berth.sandbox.tools import cache_folder


def is_debian():
    return platform.freedesktop_os_release()["ID"] == "debian"


def unpacked(name, packages):
    """The folder that holds them, with each dependency that this machine lacks."""
    root = cache_folder() / name
    finished = root / ".installed"
    if not finished.exists():
        shutil.rmtree(root, ignore_errors=True)
        print(f"Downloading Debian's {name} into {root}", file=sys.stderr)
        _unpack(root, packages)
        finished.touch()
    return root


def _unpack(root, packages):
    """apt keeps its state in a scratch folder."""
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
        subprocess.run([*apt, *download, *packages], check=True)
        for package in Path(scratch, "archives").glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
