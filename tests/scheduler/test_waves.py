import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from scheduler.writes.waves import Waves


def taken(sent, count):
    waves = []
    while sum(map(len, waves)) < count:
        waves.append(sent.get(timeout=30))
    return [wave for wave in waves if wave]


def test_waves_widen_while_they_are_quick_and_narrow_when_slow(monkeypatch):
    sent, is_open, now = queue.SimpleQueue(), threading.Event(), [0.0]
    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda _: None)
    monkeypatch.setattr("scheduler.writes.waves.time", clock)

    def send(wave):
        is_open.wait(30)
        now[0] += 0.1 * len(wave) if wave[0] < 11 else 1
        sent.put(wave)

    waves = Waves(send, widest=4, threads=1)
    for item in range(20):
        waves.put(item)
    is_open.set()

    found = taken(sent, 20)
    assert [len(wave) for wave in found] == [1, 2, 4, 4, 4, 2, 1, 1, 1]
    assert [item for wave in found for item in wave] == list(range(20))


def test_a_wave_that_hangs_holds_up_no_later_one():
    sent, is_open = queue.SimpleQueue(), threading.Event()
    waves = Waves(lambda wave: (sent.put(wave), is_open.wait()), widest=3, threads=2)
    try:
        for item in "ab":
            waves.put(item)
            assert taken(sent, 1) == [[item]]
    finally:
        is_open.set()


def test_each_item_from_many_threads_is_sent_once():
    sent = queue.SimpleQueue()
    waves = Waves(sent.put, widest=7, threads=4)

    with ThreadPoolExecutor(8) as pool:
        pool.map(waves.put, range(5000))

    assert sorted(item for wave in taken(sent, 5000) for item in wave) == list(range(5000))
