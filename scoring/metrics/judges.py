"""A judge for each of the config's queries. Each sees a result once, when that is first needed."""

from collections.abc import Callable, Iterator

from scoring.config.view import View
from scoring.metrics.memo import Memo
from scoring.metrics.results import Result
from scoring.model.ledger import Ledger
from scoring.readings.expectations import Expectation, Role, expectations_of
from scoring.readings.judge import Judge, Reading
from scoring.readings.meters import Scene

Key = tuple[Role, str]
"""With a query."""


class Judges:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._view: View | None = None
        self._expected: dict[Key, Expectation] = {}
        self._judges: dict[Key, Judge] = {}
        self._readings = Memo()

    def reading(
        self, key: Key, result: Result, view: View, *, believed_up_to: Callable[[], float]
    ) -> Reading:
        self._follow(view)

        def judge() -> Reading:
            args = view.config.args
            scene = Scene(
                fleet=view.fleet,
                pods=self.ledger,
                window=args.in_flight.window,
                poll_interval=args.scrape_interval,
                now=result.fetched_at,
            )
            expected = self._expected[key]._replace(believed_up_to=believed_up_to())
            return self._judges[key].read(result.good, result.witnesses, expected, scene)

        # A result that has begun to fail has the same series as the last.
        return self._readings.recall(key, result.good, judge)

    def ceiling(self, key: Key, view: View) -> float:
        self._follow(view)
        return self._judges[key].ceiling

    def named(self, view: View) -> Iterator[tuple[str, Key]]:
        self._follow(view)
        return ((expected.name, key) for key, expected in self._expected.items())

    def _follow(self, view: View) -> None:
        """A query that an edit leaves as it is keeps its judge."""
        if self._view is None or view.config is not self._view.config:
            self._expected = expectations_of(view.config.args)
            self._judges = {
                (role, query): self._judges.get((role, query))
                or Judge(query, is_a_budget=role is Role.VALUE)
                for role, query in self._expected
            }
            self._readings = Memo()
        self._view = view
