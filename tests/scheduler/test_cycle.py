"""The cycle hands over as it goes, and shedding goes down a ladder."""

import pytest

from scheduler.commands import Bind
from scheduler.shedding.actions import Plan, Victim
from scoring.model.publication import OnBreach
from tests.support.rig import Rig
from tests.support.snapshots import config_of

POWER = {"query": "power", "tolerance": 100, "impact": {"perRequest": {"cpu": 10}}}


def test_a_bind_is_handed_over_before_the_pods_behind_it_are_looked_at():
    rig = Rig("a")
    rig.run()
    rig.add("first")
    rig.add("too-large", requests={"cpu": "99"})

    commands = rig.engine.schedule(rig.scorer.publication(rig.now))

    assert next(each for each in commands if isinstance(each, Bind)).pod.name == "first"
    assert rig.said("too-large") is None


class Dimming:
    """A made-up action above eviction, which brings 20 W at nobody's cost."""

    rung = OnBreach.REPORT

    def __init__(self):
        self.taken = 0

    def patience(self, overload):
        return 0

    def follow(self, step):
        pass

    def offer(self, goal, step):
        if self.taken:
            return Plan(victims=[], spared={}, is_enough=goal.amount <= 20, on_its_way=20)
        pod, column = next(step.pods_at(goal.overload))
        victim = Victim(pod, column, expected_reduction=20, likely_reduction=20, millicores=0)
        return Plan(victims=[victim], spared={}, is_enough=goal.amount <= 20)

    def take(self, goal, plan, step):
        self.taken += 1
        return True

    def undo(self, step):
        pass

    def words_for(self, offer, *, is_allowed):
        return "Dimming."


@pytest.mark.parametrize(("power", "evictions"), [(115, 0), (135, 2)])
def test_each_action_is_asked_in_its_own_time_for_what_those_above_it_cannot_bring(
    power, evictions
):
    config = config_of(clusterMetrics={"power": POWER}, onBreach="evict", breachFor="30s")
    rig, dimming = Rig("a", config=config, power=power), Dimming()
    rig.engine.shedder.ladder.insert(0, dimming)
    for name in "abcdef":
        rig.add(name, owner="Job", workload=name, nodeName="a", requests={"cpu": "1"})
        rig.start(name)

    rig.run(20)
    assert (dimming.taken > 0, rig.evicted) == (True, [])
    rig.run(20)

    assert len(rig.evicted) == evictions
