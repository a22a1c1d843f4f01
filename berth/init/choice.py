"""Which sources of power to add up."""

from collections.abc import Sequence

from berth.init.exporters import Scope
from berth.init.survey import PowerSource


def best_of(sources: Sequence[PowerSource]) -> list[PowerSource]:
    """No option counts a watt twice, so the one that reads highest sees most."""
    by_scope = {scope: [it for it in sources if it.exporter.scope is scope] for scope in Scope}
    gpus = by_scope[Scope.GPU]
    options = [
        *([machine] for machine in by_scope[Scope.MACHINE]),
        *([cpus, *gpus] for cpus in by_scope[Scope.CPU]),
        gpus,
    ]
    best = max(options, key=watts_of)
    return best or by_scope[Scope.ESTIMATE][:1]


def watts_of(sources: Sequence[PowerSource]) -> float:
    return sum(each.watts for each in sources)
