"""A budget's planned cuts, and when each next holds."""

import contextlib
import functools
import math
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from kube.annotations import parse_percentage
from runtime.configfile import Section
from runtime.errors import quote
from scoring.config.amounts import AMOUNT_PATTERN, Amount, amount_of
from scoring.config.fields import Interval, Text
from scoring.model.arrays import LARGEST

_CRON_FIELDS = 5
_STARTS_REMEMBERED = 1024
# A cron's earlier starts are searched for this far back, so no cut of its may last longer.
_LONGEST_SECONDS = 366 * 24 * 3600.0


class Level(NamedTuple):
    """What a cut leaves: an amount, or else a share of the budget's own tolerance."""

    amount: float | None = None
    share: float = 1.0
    unit: str = ""
    """As it was written, until its budget has put the amount into its own."""

    @property
    def as_written(self) -> float | str:
        return f"{100 * self.share:g}%" if self.amount is None else self.amount


class Period(NamedTuple):
    """In seconds since the epoch."""

    start: float
    end: float


def _level(value: object) -> Level:
    level = None
    if isinstance(value, str) and value.strip().endswith("%"):
        share = parse_percentage(value)
        level = None if share is None else Level(share=share)
    elif isinstance(value, str):
        with contextlib.suppress(ValueError):
            amount = amount_of(value)
            level = Level(amount=amount.number, unit=amount.unit)
    elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= LARGEST:
        level = Level(amount=float(value))
    if level is None or level.share > 1 or not 0 <= (level.amount or 0) <= LARGEST:
        raise ValueError(
            f"{quote(value)} is no tolerance; write an amount like 600, or up to 100% like 60%"
        )
    return level


def _moment(value: object) -> float:
    remedy = "write one with its offset, like 2027-01-15T17:00:00+01:00"
    try:
        moment = datetime.fromisoformat(str(value).strip().upper())
    except ValueError:
        raise ValueError(f"{quote(value)} is not a time; {remedy}") from None
    if moment.tzinfo is None:
        raise ValueError(f"{quote(value)} could be in any time zone; {remedy}")
    return moment.timestamp()


def _cron(text: str) -> str:
    remedy = 'write five fields, like "0 17 * * MON-FRI"'
    if len(text.split()) != _CRON_FIELDS:
        raise ValueError(f"{quote(text)} is not a schedule; {remedy}")
    try:
        CronSim(text, datetime.fromtimestamp(0, UTC))
    except CronSimError as error:
        raise ValueError(f"{quote(text)} has a {str(error).lower()}; {remedy}") from None
    return text


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{quote(name)} is no time zone; write one like Europe/Berlin") from None
    return name


_AN_AMOUNT_OR_A_PERCENTAGE = WithJsonSchema(
    {"type": ["number", "string"], "minimum": 0, "pattern": AMOUNT_PATTERN}
)
_A_TIME_OR_A_SCHEDULE: Any = {"anyOf": [{"required": ["from"]}, {"required": ["cron", "timeZone"]}]}
_Moment = Annotated[float, BeforeValidator(_moment), WithJsonSchema({"type": "string"})]


class Curtailment(Section, json_schema_extra=_A_TIME_OR_A_SCHEDULE):
    tolerance: Annotated[Level, BeforeValidator(_level), _AN_AMOUNT_OR_A_PERCENTAGE]
    duration: Interval = Field(alias="for")
    start: _Moment | None = Field(default=None, alias="from")
    cron: Annotated[Text, AfterValidator(_cron)] | None = None
    time_zone: Annotated[Text, AfterValidator(_time_zone)] | None = None

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if (self.start is None) == (self.cron is None):
            raise ValueError("it must start by either from or cron; give just one of them")
        if self.cron and not self.time_zone:
            raise ValueError("cron has no timeZone; add one, like Europe/Berlin or UTC")
        if self.time_zone and not self.cron:
            raise ValueError("timeZone goes only with cron; remove it, since from has its offset")
        if self.duration > _LONGEST_SECONDS:
            raise ValueError("for is over a year; lower the budget's own tolerance instead")
        return self

    def expressed_in(self, unit: str | None) -> "Curtailment":
        level = self.tolerance
        if level.amount is None:
            return self
        amount = Amount(level.amount, level.unit).expressed_in(unit)
        return self.model_copy(update={"tolerance": Level(amount=amount)})

    def period_at(self, time: float) -> Period | None:
        """The one that holds then, or else the next."""
        start = self.start
        if self.cron and self.time_zone:
            start = _start_after(self.cron, self.time_zone, math.floor(time - self.duration))
        if start is None or start + self.duration <= time:
            return None
        return Period(start=start, end=start + self.duration)


@functools.lru_cache(_STARTS_REMEMBERED)
def _start_after(cron: str, time_zone: str, time: int) -> float | None:
    starts = CronSim(cron, datetime.fromtimestamp(time, ZoneInfo(time_zone)))
    # Where the clocks go back, the library may first give one from the hour's earlier run.
    return next((each.timestamp() for each in starts if each.timestamp() > time), None)
