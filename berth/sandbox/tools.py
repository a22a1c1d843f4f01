"""The sandbox's programs, installed from conda-forge into the user's cache on first use."""

import asyncio
import fcntl
import os
import platform
import shutil
import sys
from pathlib import Path

_SERVER = "kubernetes-server=1.34"
_PACKAGES = {
    "etcd": "etcd=3",
    "helm": "kubernetes-helm",
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
    "kube-scheduler": _SERVER,
    "kubectl": "kubernetes-client=1.34",
    "opa": "opa",
    "prometheus": "prometheus",
}
# The server package depends on the kubelet's, which is 40 MB that nothing here runs.
_NOT_NEEDED = ("kubernetes-node",)


class SandboxError(Exception):
    """The sandbox cannot run. The message says why, and what to do."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"


def tool(name: str) -> Path:
    if platform.system() != "Linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise SandboxError(
            f"The sandbox needs Linux on x86_64 or aarch64, and this is {platform.system()} on "
            f"{platform.machine()}. Run it in a Linux virtual machine or container."
        )
    package = _PACKAGES[name]
    cache = cache_folder()
    prefix = cache / package.replace("=", "-")
    program = prefix / "bin" / name
    finished = prefix / ".installed"
    if finished.exists() and program.exists():
        return program
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (finished.exists() and program.exists()):
                shutil.rmtree(prefix, ignore_errors=True)
                _install(package, prefix, cache)
                finished.touch()
    except OSError as error:
        raise SandboxError(
            f"Cannot write to {cache}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
        ) from error
    return program


def _install(package: str, prefix: Path, cache: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise SandboxError(
            "The sandbox needs Berth's `demo` extra. In a checkout, run: pip install '.[demo]'"
        ) from error

    async def download() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        needed = [record for record in records if record.name.normalized not in _NOT_NEEDED]
        await rattler.install(needed, prefix, cache_dir=cache / "packages", show_progress=True)

    print(f"Downloading {package} from conda-forge into {cache}", file=sys.stderr)
    try:
        asyncio.run(download())
    except Exception as error:  # py-rattler's errors share no base class.
        reason = str(error).strip().partition("\n")[0]
        raise SandboxError(
            f"Could not install {package} from conda-forge: {reason}\n"
            "Check the network connection and any proxy settings, then run this again."
        ) from error
