"""Leaving out two libraries that Berth's dependencies import, for features that it never uses."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType


@contextlib.contextmanager
def without_rich() -> Iterator[None]:
    """structlog would load all of it, for a console renderer. The commands' tables still may."""
    sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["rich"]


def leave_out_jinja() -> None:
    """It takes 1.5 MB in each server, and the scorer's page is static files.

    Flask cannot be imported without its classes, so it gets empty ones.
    """
    sys.modules.setdefault("jinja2", _NoJinja("jinja2"))


class _NoJinja(ModuleType):
    def __getattr__(self, name: str) -> type:
        if not name[0].isupper():
            raise AttributeError(name)
        return _NoTemplates


class _NoTemplates:
    def __init__(self, *_args: object, **_kwargs: object) -> None:
        raise RuntimeError("Berth runs without Jinja. To render templates, drop leave_out_jinja().")
