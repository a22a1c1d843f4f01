"""Old samples. A result bears the query's time, so their age has to be asked for apart."""

import re
from collections.abc import Iterator, Mapping

from berth.check.findings import Finding
from scoring.config.schema import Args
from scoring.metrics.results import Result

# Longer than the usual gaps between scrapes.
_OLD_SECONDS = 90.0
# A name that is no metric's, such as a keyword, costs a query that gives nothing.
_SELECTOR = re.compile(
    r"""
    \b(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\) | \[[^]]*] | "[^"]*"
    | \b[\w:]+(?=\s*(?:\(|by\b|without\b))
    | \b([a-zA-Z_][\w:]*(?:\s*\{(?:"[^"]*"|[^}"])*\})?)
    """,
    re.VERBOSE,
)


def age_queries(args: Args) -> dict[str, str]:
    """By each series selector in the config's queries."""
    selectors = (each for query in args.queries() for each in _selectors(query))
    return {each: f"max(time() - timestamp({each}))" for each in selectors}


def age_findings(args: Args, results: Mapping[str, Result]) -> Iterator[Finding]:
    ages = {
        selector: results[query].good[0].value
        for selector, query in age_queries(args).items()
        if results[query].good
    }
    max_ages = {name: args.max_age_of(source) for name, source in args.sources()}
    for name, query in args.named_queries():
        for selector in _selectors(query):
            if (age := ages.get(selector, 0)) > min(max_ages[name], _OLD_SECONDS):
                yield Finding(
                    "note",
                    f"the samples of {name}",
                    f"One of {selector} is {age:.0f}s old. Unless the query drops old samples, "
                    'it counts as fresh: see "A frozen source" in docs/budgets.md.',
                )


def _selectors(query: str) -> list[str]:
    return list(dict.fromkeys(filter(None, _SELECTOR.findall(query))))
