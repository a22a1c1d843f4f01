import subprocess
import sys
import zipfile
from shutil import copy, copytree, ignore_patterns

import pytest

from tests.support.paths import ROOT

PACKAGES = ["berth", "certs", "kube", "runtime", "scheduler", "scoring", "webhook"]


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    source = tmp_path / "source"
    for package in PACKAGES:
        copytree(ROOT / package, source / package, ignore=ignore_patterns("__pycache__"))
    files = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        copy(ROOT / name, source)

    subprocess.run([sys.executable, "-m", "build", "-w", "-o", tmp_path, source], check=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == files
