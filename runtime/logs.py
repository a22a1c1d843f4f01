"""Logs as one JSON object a line, so that no user's text can forge or break a line."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

_encode = json.JSONEncoder(default=str).encode


class Log:
    """Takes a fixed message, and whatever varies as keyword fields.

    It writes directly, since `logging` costs a tenth of a placement for each line.
    """

    is_verbose = False

    def __init__(self, component: str) -> None:
        self._name = f"berth.{component}"

    def debug(self, message: str, /, **fields: object) -> None:
        if self.is_verbose:
            _write("debug", self._name, message, fields)

    def info(self, message: str, /, **fields: object) -> None:
        _write("info", self._name, message, fields)

    def warning(self, message: str, /, **fields: object) -> None:
        _write("warning", self._name, message, fields)

    def exception(self, message: str, /, **fields: object) -> None:
        _write("error", self._name, message, {**fields, "traceback": traceback.format_exc()})


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _write(record.levelname.lower(), record.name, self.format(record), {})


def configure_logs(*, verbose: bool) -> None:
    Log.is_verbose = verbose
    logging.basicConfig(format="%(message)s", handlers=[_LibraryHandler()], force=True)


def _write(level: str, logger: str, message: str, fields: dict[str, object]) -> None:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    line = {"time": now, "level": level, "logger": logger}
    sys.stderr.write(_encode({**line, "message": message, **fields}) + "\n")
