"""The config, the nodes and the queries' results, and what they publish. No I/O and no clock."""

from collections.abc import Callable, Mapping

from scoring.config.schema import Config
from scoring.config.view import View
from scoring.learning.charges import Learnt
from scoring.learning.estimator import Estimator, Sample, terms_of_config
from scoring.learning.pod_learner import Pods
from scoring.metrics.curtailing import curtail
from scoring.metrics.judges import Judges
from scoring.metrics.measuring import Measurer
from scoring.metrics.memo import Memo
from scoring.metrics.past import PastReadings
from scoring.metrics.pod_usage import PodUsageReader
from scoring.metrics.results import Result
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger
from scoring.model.publication import Publication


class State:
    def __init__(
        self,
        config: Config,
        ledger: Ledger | None = None,
        time_of_day: Callable[[float], float] = float,
    ) -> None:
        """`time_of_day` turns a `now` into seconds since the epoch, for curtailments."""
        self.config = config
        self.ledger = ledger or Ledger(scheduler_name="")
        self.time_of_day = time_of_day
        self.learnt = Learnt()
        self._nodes: dict[str, Node] = {}
        self._results: Mapping[str, Result] = {}
        self._memo = Memo()
        self._pod_usage = PodUsageReader()
        self._judges = Judges(self.ledger)
        self._measurer: Measurer | None = None
        self._past: PastReadings | None = None

    @property
    def measurer(self) -> Measurer:
        """Made again when it is first needed after a change of the config or the nodes."""
        if self._measurer is None:
            view = View(self.config, self._nodes.values())
            self._measurer = Measurer(view, self._memo, self._judges)
        # A copy, since pollers go on replacing them while one measurement is made.
        self._measurer.results = dict(self._results)
        return self._measurer

    @property
    def view(self) -> View:
        return self.measurer.view

    def copy(self) -> "State":
        """With the same view, for another thread to give other results."""
        other = State(self.config)
        other._measurer = Measurer(self.view, other._memo, other._judges)
        other._results = dict(self._results)
        return other

    def result(self, query: str) -> Result:
        return self._results.get(query) or Result()

    def set_results(self, config: Config, results: Mapping[str, Result]) -> None:
        """A new config takes effect with its queries' results, which may go on changing."""
        if config is not self.config:
            if terms_of_config(config) != terms_of_config(self.config):
                self.learnt = Learnt()
            self.config = config
            self._measurer = None
            self._memo = Memo()
            self._pod_usage = PodUsageReader()
        self._results = results

    def set_node(self, name: str, node: Node | None) -> None:
        if self._nodes.pop(name, None) != node:
            self._measurer = None
        if node:
            self._nodes[name] = node

    def publication(self, now: float) -> Publication:
        view = self.view
        measured = self.measurer.measurements(now)
        self.learnt = self.learnt.brought_up_to(view, measured)
        curtail(measured, view, self.time_of_day(now))
        self._past = self._past or PastReadings(view)
        past = self._past.note(view, measured, self.ledger, now)
        return Publication(
            criteria=view.criteria,
            impact=self.learnt.impact or view.impact,
            measurements=measured,
            budgets=view.budgets,
            responses=view.responses,
            pod_usage=self._pod_usage.read(self.measurer, now),
            habits=self.learnt.habits,
            past=past,
        )

    def estimate(
        self, estimator: Estimator, now: float, ledger: Ledger | None
    ) -> Callable[[], Learnt]:
        """Gathers one step's readings. What it returns does the work, and needs no lock."""
        view = self.view
        measured = self.measurer.measurements(now)
        sample = Sample(measured, usage=self.measurer.usage(now), meters=self.measurer.meters())
        last = self.learnt
        pods = None
        if ledger:
            # The ledger keeps pods' endings only once a publication has told it for how long.
            ledger.follow(self.publication(now))
            window_ago = now - view.config.args.in_flight.window
            running = ledger.running(view.resources, window_ago=window_ago)
            pods = Pods(running, self._pod_usage.to_learn_from(self.measurer, now))

        def work() -> Learnt:
            knowledge = estimator.observe(now, view, sample, pods)
            return last.knowing(knowledge).brought_up_to(view, measured)

        return work
