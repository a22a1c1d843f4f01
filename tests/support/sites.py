"""A rig of sites, each with two nodes, whose budget charges 10 W a core."""

from scoring.metrics.results import Result
from scoring.model.series import Series
from tests.support.rig import Rig
from tests.support.snapshots import config_of

FEED = {"query": "drawn", "toleranceQuery": "supply", "topologyKey": "site"}
TEN_WATTS = {"perRequest": {"cpu": 10}}


def by_site(values):
    return Result([Series({"site": site}, value) for site, value in values.items()], 0.0, None)


class Sites(Rig):
    def __init__(self, supplies, *, cores=16, budget=None, budgets=None, preempts=False, **args):
        feed = {**FEED, "impact": TEN_WATTS, **(budget or {})}
        config = config_of(clusterMetrics={"feed": feed, **(budgets or {})}, **args)
        super().__init__(config=config, preempts=preempts)
        self.values = {"supply": by_site(supplies), "drawn": by_site(dict.fromkeys(supplies, 0))}
        for site in supplies:
            for number in (1, 2):
                self.node(f"{site}{number}", {"site": site}, allocatable={"cpu": str(cores)})
        self.read()

    def read(self, supply=None, drawn=None, **others):
        changed = {"supply": supply, "drawn": drawn}
        self.values |= {name: by_site(it) for name, it in changed.items() if it} | others
        self.measure(**self.values)

    def several(self, prefix, count, cores=1, **fields):
        names = [f"{prefix}{number}" for number in range(count)]
        for name in names:
            self.add(name, requests={"cpu": str(cores)}, **fields)
        return names

    def admitted(self, prefix=""):
        """By either way in, each with its node."""
        both = self.released() | self.bound()
        return {name: node for name, node in both.items() if name.startswith(prefix)}


def gang(name, size):
    return {"berth.dev/gang": name, "berth.dev/gang-size": str(size)}
