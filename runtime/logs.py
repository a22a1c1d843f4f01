"""Logs as one JSON object a line, so that no user's text can forge or break a line."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

import structlog
from structlog.processors import format_exc_info
from structlog.typing import EventDict, FilteringBoundLogger

Log = FilteringBoundLogger

_ENCODER = json.JSONEncoder(default=str)


def logger(component: str) -> Log:
    """It takes a fixed message, and whatever varies as keyword fields."""
    log: Log = structlog.get_logger(_name=f"berth.{component}")
    return log


def is_verbose(log: Log) -> bool:
    return log.is_enabled_for(logging.DEBUG)


def configure_logs(*, verbose: bool) -> None:
    steps: list[Any] = [format_exc_info, _rendered]
    structlog.configure(
        steps,
        structlog.make_filtering_bound_logger(logging.DEBUG if verbose else logging.INFO),
        # Straight to the stream, since `logging` costs a tenth of a placement for each line.
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(processors=steps))
    logging.basicConfig(handlers=[libraries], force=True)


def _rendered(_logger: object, level: str, event: EventDict) -> str:
    name = event.pop("_name", None) or event["_record"].name
    now = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    line = {"time": now, "level": level, "logger": name, "message": event.pop("event")}
    if "exception" in event:
        event["traceback"] = event.pop("exception")
    return _ENCODER.encode(line | {key: value for key, value in event.items() if key[0] != "_"})
