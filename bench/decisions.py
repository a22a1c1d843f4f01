"""`python -m bench.decisions`: every decision of some seeded simulation runs, a line each.

Run it before and after a change that should alter none, and compare the two outputs.
"""

import itertools
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from bench.placement.policies import POLICIES, Policy
from bench.placement.scenarios import Scenario
from bench.placement.shedding import SheddingSimulation
from scheduler.queue.queued_pod import QueuedPod, State
from scheduler.shedding.eviction import Eviction
from scheduler.shedding.shedder import Shedder

_SEEDS = (0, 1)
_STEADY = Scenario(
    "steady", pods=500, nodes=9, horizon=2000, arrivals_per_second=0.5, priorities=(0, 0, 5, 0, 9)
)
_SCENARIOS = (
    Scenario("burst", pods=400, nodes=9, horizon=1000, budget_share=0.3),
    _STEADY,
    replace(_STEADY, name="sites", sites=3, budget_share=0.5),
    replace(_STEADY, name="clouds", sites=2, budget_share=0.6, sky="sudden", lives=(600, 1800)),
    replace(_STEADY, name="fan", fault="fan", arrivals_per_second=0.1, lives=(900, 2700)),
)


class _Recorded(SheddingSimulation):
    def __init__(self, scenario: Scenario, policy: Policy, seed: int) -> None:
        super().__init__(scenario, policy, seed)
        self.lines = [f"# {scenario.name}, {policy.name}, seed {seed}"]

    def commit(self, shedder: Shedder, checkpoint: str, evictions: Sequence[Eviction]) -> None:
        for each in evictions:
            self._note(f"evict {each.victim.pod.name} for {each.cause.metric} {each.cause.name}")
        super().commit(shedder, checkpoint, evictions)

    def _carry_out(self, entry: QueuedPod) -> None:
        if entry.state is State.PREEMPTING:
            victims = " ".join(each.name for each in entry.victims)
            self._note(f"preempt {victims} on {entry.node} for {entry.pod.name}")
        else:
            self._note(f"bind {entry.pod.name} to {entry.node}")
        super()._carry_out(entry)

    def _note(self, decision: str) -> None:
        self.lines.append(f"{self._now:g} {decision}")


def _decisions(scenario: Scenario, policy: Policy, seed: int) -> str:
    simulation = _Recorded(scenario, policy._replace(breach_for="15s"), seed)
    simulation.run()
    return "\n".join(simulation.lines)


def main() -> None:
    runs = itertools.product(_SCENARIOS, POLICIES, _SEEDS)
    with ProcessPoolExecutor() as pool:
        for text in pool.map(_decisions, *zip(*runs, strict=True)):
            print(text)


if __name__ == "__main__":
    main()
