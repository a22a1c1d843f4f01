"""The thread that holds the election."""

from types import SimpleNamespace
from unittest.mock import Mock

from berth.sandbox.processes import wait_for
from scheduler.service import Scheduler


def test_a_term_that_fails_to_begin_is_tried_again():
    loop = SimpleNamespace(start=Mock(), stop=Mock(), watches=[], has_ended=False)
    new_loop = Mock(side_effect=[RuntimeError("can't start new thread"), loop])
    scheduler = Scheduler(new_loop, lease=None, scorer=None)

    scheduler.start()
    wait_for(lambda: loop.start.called, "a second try")
    scheduler.stop()

    assert loop.stop.call_count == 1
