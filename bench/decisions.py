"""`python -m bench.decisions`: every decision of some seeded simulation runs, a line each.

Run it before and after a change that should alter none, and compare the two outputs.
"""

import itertools
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from bench.placement.policies import POLICIES, Policy
from bench.placement.scenarios import Scenario
from bench.placement.shedding import SheddingSimulation
from scheduler.commands import Bind, Command, Preempt, Shed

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

    def _carry_out(self, command: Command) -> None:
        match command:
            case Bind(pod=pod, node=node):
                self._note(f"bind {pod.name} to {node}")
            case Preempt(pod=pod, node=node):
                victims = " ".join(each.name for each in command.victims)
                self._note(f"preempt {victims} on {node} for {pod.name}")
            case Shed():
                for each in command.evictions:
                    self._note(f"evict {each.pod.name} for {each.cause.metric} {each.cause.name}")
        super()._carry_out(command)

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
