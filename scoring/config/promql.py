"""A query's shape: which series it reads, what it sums, and how late it shows a change."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import promql_parser as promql
from promql_parser import (
    AggregateExpr,
    BinaryExpr,
    Call,
    Expr,
    MatrixSelector,
    NumberLiteral,
    ParenExpr,
    SubqueryExpr,
    UnaryExpr,
    VectorSelector,
)

_QUERIES_REMEMBERED = 256
# The right side of these only filters the left.
_FILTERS = ("and", "unless")
_COMPARISONS = ("<", "<=", "==", "!=", ">=", ">")
# These say something of series, and nothing of their values.
_ABOUT_SERIES = ("absent", "absent_over_time", "present_over_time", "timestamp")
_RATES = ("rate", "increase")
_AVERAGING = (*_RATES, "avg_over_time")
# These give a meter's value in its own unit, or a counter's in that of its gauge.
_PLAIN = (
    *("sum", "avg", "max", "min", "scalar", "label_replace", "label_join", "rate", "irate"),
    *("avg_over_time", "max_over_time", "min_over_time", "last_over_time"),
)
# A change in the first argument of these changes the result by as much at the most.
_PASSING = (*_PLAIN, "vector", "round", "ceil", "floor", "clamp", "clamp_min", "clamp_max")


class Selector(NamedTuple):
    text: str
    outlived_by: float
    """Seconds for which the query goes on answering after one of its series has ended."""
    is_summed: bool


class Operand(NamedTuple):
    """What a `sum` or an `avg` is taken over."""

    text: str
    factor: float | None
    """What each unit of it adds to the result. None where the query is not linear in it."""
    is_summed: bool


class Shape(NamedTuple):
    error: str | None = None
    """Why it does not parse. It may be in a dialect that the store knows."""
    selectors: tuple[Selector, ...] = ()
    operands: tuple[Operand, ...] = ()
    names: tuple[str, ...] = ()
    """Of the series whose values it takes."""
    is_plain: bool = False
    """It only gathers and scales those values."""
    averages_over: float = 0.0
    """In seconds."""
    is_a_rate: bool = False
    """A rate is from the first sample in its range to the last, which is a scrape less."""
    scale: float | None = None
    """What all of its series, or their rates a second, are multiplied by. None if they differ."""
    adds: bool = False
    """It has a `+`, which may bring in a constant."""

    @property
    def is_linear(self) -> bool:
        """In the parts of its sums."""
        return all(each.is_summed and each.factor for each in self.operands)

    @property
    def only_sums(self) -> bool:
        """Nothing but those parts moves it."""
        is_all_summed = all(each.is_summed for each in self.selectors)
        return bool(self.operands) and self.is_linear and is_all_summed

    @property
    def is_a_bare_sum(self) -> bool:
        """It is 0 where its parts are."""
        return self.only_sums and self.is_plain and not self.adds


@functools.lru_cache(_QUERIES_REMEMBERED)
def shape_of(query: str) -> Shape:
    try:
        tree = promql.parse(query)
    except ValueError as error:
        return Shape(error=str(error))
    nodes = list(_valued(tree))
    selectors: dict[str, Selector] = {}
    for each in sorted(_selectors(tree, outlived_by=0.0, is_summed=False)):
        selectors.setdefault(each.text, each)
    scales = set(_scales(tree, factor=1.0))
    averaged = (each for each in nodes if _operator(each) in _AVERAGING)
    return Shape(
        selectors=tuple(selectors.values()),
        operands=tuple(_operands(tree, factor=1.0)),
        names=tuple(each.name or "" for each in nodes if isinstance(each, VectorSelector)),
        is_plain=all(map(_is_plain, nodes)),
        averages_over=max((_range_of(*_sources(each)) for each in averaged), default=0.0),
        is_a_rate=any(_operator(each) in _RATES for each in nodes),
        scale=scales.pop() if len(scales) == 1 else None,
        adds=any(_operator(each) == "+" for each in nodes),
    )


def _operator(expr: Expr) -> str:
    if isinstance(expr, Call):
        return expr.func.name
    return str(expr.op) if isinstance(expr, AggregateExpr | BinaryExpr) else ""


def _sources(expr: Expr) -> list[Expr]:
    """The expressions directly under this one that its value comes from."""
    if isinstance(expr, BinaryExpr):
        return [expr.lhs] if _operator(expr) in _FILTERS else [expr.lhs, expr.rhs]
    if isinstance(expr, Call):
        return [] if expr.func.name in _ABOUT_SERIES else expr.args
    if isinstance(expr, MatrixSelector):
        return [expr.vector_selector]
    if isinstance(expr, AggregateExpr | ParenExpr | SubqueryExpr | UnaryExpr):
        return [expr.expr]
    return []


def _valued(expr: Expr) -> Iterator[Expr]:
    yield expr
    for each in _sources(expr):
        yield from _valued(each)


def _bare(expr: Expr) -> Expr:
    return _bare(expr.expr) if isinstance(expr, ParenExpr) else expr


def _range_of(expr: Expr) -> float:
    if isinstance(expr, MatrixSelector | SubqueryExpr) and expr.range:
        return expr.range.total_seconds()
    return 0.0


def _is_of_the_past(expr: Expr) -> bool:
    return isinstance(expr, VectorSelector | SubqueryExpr) and bool(expr.offset or expr.at)


def _selectors(expr: Expr, *, outlived_by: float, is_summed: bool) -> Iterator[Selector]:
    # With `last_over_time`, the query says for itself how old a sample may be.
    if _is_of_the_past(expr) or _operator(expr) == "last_over_time":
        return
    if isinstance(expr, VectorSelector):
        yield Selector(text=expr.prettify(), outlived_by=outlived_by, is_summed=is_summed)
    for each in _sources(expr):
        yield from _selectors(
            each,
            outlived_by=outlived_by + _range_of(expr),
            is_summed=is_summed or _operator(expr) == "sum",
        )


def _operands(expr: Expr, factor: float | None) -> Iterator[Operand]:
    operator = _operator(expr)
    if isinstance(expr, AggregateExpr) and operator in ("sum", "avg"):
        inner = list(_valued(expr.expr))
        # Only from a join upward do series have the labels that it brings, such as their site.
        if any(map(_is_a_join, inner)) or "sum" not in map(_operator, inner):
            yield Operand(text=expr.expr.prettify(), factor=factor, is_summed=operator == "sum")
            return
    elif _is_of_the_past(expr):
        return
    for each, slope in zip(_sources(expr), _slopes(expr), strict=False):
        yield from _operands(each, None if factor is None or slope is None else factor * slope)


def _scales(expr: Expr, factor: float | None) -> Iterator[float | None]:
    if isinstance(expr, VectorSelector | MatrixSelector):
        yield factor
        return
    slopes = [1.0] if _operator(expr) in ("rate", "irate") else _slopes(expr)
    for each, slope in zip(_sources(expr), slopes, strict=False):
        yield from _scales(each, None if factor is None or slope is None else factor * slope)


def _slopes(expr: Expr) -> list[float | None]:
    """For each of its sources: what a unit of that adds to it, where that is a constant."""
    operator = _operator(expr)
    if isinstance(expr, UnaryExpr):
        return [-1.0]
    if isinstance(expr, ParenExpr | SubqueryExpr) or operator in _FILTERS:
        return [1.0]
    if not isinstance(expr, BinaryExpr):
        is_passing = operator in _PASSING and operator not in ("rate", "irate")
        return [1.0] if is_passing else [None] * len(_sources(expr))

    left = _number(expr.lhs)
    right = _number(expr.rhs)
    if operator in _COMPARISONS and not (expr.modifier and expr.modifier.return_bool):
        return [1.0, 1.0] if left is not None else [1.0]
    by_operator: dict[str, list[float | None]] = {
        "+": [1.0, 1.0],
        "-": [1.0, -1.0],
        "*": [right, left],
        "/": [1 / right if right else None, None],
        "or": [1.0],
    }
    return by_operator.get(operator, [None, None])


def _number(expr: Expr) -> float | None:
    bare = _bare(expr)
    return bare.val if isinstance(bare, NumberLiteral) else None


def _is_a_join(expr: Expr) -> bool:
    modifier = expr.modifier if isinstance(expr, BinaryExpr) else None
    return modifier is not None and modifier.group_labels is not None


def _is_plain(expr: Expr) -> bool:
    operator = _operator(expr)
    if isinstance(expr, BinaryExpr) and operator in ("*", "/"):
        return _is_a_join(expr) or any((_number(side) or 0) > 0 for side in (expr.lhs, expr.rhs))
    return not isinstance(expr, UnaryExpr) and operator in ("", "+", *_FILTERS, *_PLAIN)
