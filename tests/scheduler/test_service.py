"""The thread that holds the election."""

from unittest.mock import Mock

from berth.sandbox.processes import wait_for
from scheduler.service import Scheduler


def test_a_replica_whose_term_fails_to_begin_gives_up_the_lease_and_fails_its_probes():
    lease = Mock(is_held=True, holders_note=None)
    scheduler = Scheduler(Mock(side_effect=RuntimeError("out of threads")), lease, scorer=None)

    scheduler.start()
    wait_for(scheduler.unhealthy, "the probe to fail")
    scheduler.stop()

    assert lease.release.call_count == 1
