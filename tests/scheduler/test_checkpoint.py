"""The stored checkpoint. The files of version 1 are as the release at 7dba26d wrote them."""

import json
from pathlib import Path

import pytest

from scheduler.shedding.checkpoint import JobLoss, Move
from scheduler.shedding.checkpoint_format import decode, encode
from scheduler.shedding.rounds import Evicted, Progress, Round
from scoring.model.account import AccountKey
from tests.support.rig import EPOCH, Rig
from tests.support.snapshots import config_of

STORED = Path(__file__).parent / "stored"
POWER = AccountKey(is_site=True, metric="power", name="")


def stored(name):
    return (STORED / f"checkpoint-{name}.json").read_text()


def test_version_1_opens_whole():
    checkpoint = decode(stored("1-rounds"))

    made = Round(
        at=EPOCH + 96,
        value=105,
        pods=5,
        victims={"p1": Evicted(key="ns/p1", expected_reduction=10)},
        gone_at=EPOCH + 100,
    )
    assert checkpoint.progress[POWER] == Progress(
        rounds=[made],
        last_at=EPOCH + 96,
        last_value=105,
        last_need=5,
        was_over=True,
        planned=10,
        strikes=1,
        struck_at=EPOCH + 96,
        holdback=10,
        holdback_below=1,
    )
    assert list(checkpoint.progress) == [POWER, (False, "temp", "hot")]
    assert checkpoint.evicted_at == {"p1": EPOCH + 96}
    assert checkpoint.jobs["p0"] == JobLoss(at=EPOCH + 32, failures_left=2)


def test_version_1_keeps_its_moves_and_its_zero_for_no_strike_becomes_none():
    checkpoint = decode(stored("1-moves"))

    assert checkpoint.moves == {"w1": Move(at=EPOCH + 38, rest=600, nodes=["d"])}
    assert [each.struck_at for each in checkpoint.progress.values()] == [None] * 3
    assert checkpoint.progress[False, "heat", "d"].brought == 12


@pytest.mark.parametrize("name", ["rounds", "moves"])
def test_version_2_names_itself_and_stays_as_it_is(name):
    text = encode(decode(stored(f"1-{name}")))

    assert json.loads(text) == json.loads(stored(f"2-{name}"))
    assert (json.loads(text)["version"], decode(text)) == (2, decode(stored(f"1-{name}")))


@pytest.mark.parametrize("text", ['{"version": 3}', "[1, 2]", "[[[0, 1]], {}, {}, {}]", "{", "7"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"."):
        decode(text)


def test_a_leader_goes_on_with_the_holdback_that_the_last_release_left():
    budget = {"query": "power", "tolerance": 100, "impact": {"perPod": 10}, "onBreach": "evict"}
    rig = Rig("a", config=config_of(clusterMetrics={"power": budget}), power=70)
    rig.now, rig.journal = EPOCH + 110, stored("1-rounds")
    rig.fail_over()

    rig.see("p")

    assert "holdback" in rig.said("p").message
    assert json.loads(rig.journal)["version"] == 2
