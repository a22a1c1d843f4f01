"""A Chromium for the page's tests. `python -m tests.support.browser` fetches one ahead of them.

Playwright's own download comes from a CDN that a closed network may not reach. So on Debian the
distribution's package is used.
"""

import os
import shutil
import subprocess
import sys

from tests.support.debian import is_debian, unpacked

_ON_PATH = ("chromium", "chromium-browser", "google-chrome")
_PACKAGES = ("chromium-headless-shell", "fonts-dejavu-core")


def launch_options():
    """For Playwright's `chromium.launch`."""
    for name in _ON_PATH:
        if path := shutil.which(name):
            return {"executable_path": path}
    if is_debian():
        return _debians()
    install = [sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"]
    subprocess.run(install, check=True)
    return {}


def _debians():
    root = unpacked("chromium", _PACKAGES)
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


if __name__ == "__main__":
    launch_options()
