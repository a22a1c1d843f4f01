import threading

from runtime.turns import in_its_turn


def test_a_thread_that_keeps_its_turn_holds_no_other_up_for_good():
    def take_a_turn():
        with in_its_turn():
            has_run.set()

    has_run = threading.Event()

    with in_its_turn():
        threading.Thread(target=take_a_turn).start()

        assert has_run.wait(timeout=30)
