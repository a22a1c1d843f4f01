"""The lightweight scheduler with its scorer, beside kube-scheduler and the API server's ceiling."""

from collections import defaultdict
from functools import partial

from bench.markdown import compared, median, print_table, ratio
from bench.peers.arena import BERTH, KUBE_SCHEDULER, PODS, Arena, Start, Turn
from bench.peers.workload import Workload
from berth.sandbox.core import Sandbox
from berth.sandbox.processes import Process
from scheduler.cache.pods import parse_pending
from scheduler.commands import Bind, Decision
from scheduler.writes.binding import binding_of
from scheduler.writes.reporting import Reporter
from scheduler.writes.waves import Waves

_STYLE_BY_FIELD = {
    "rate": ",.0f",
    "rate_with_events": ",.0f",
    "cpu_ms_per_pod": ".1f",
    "megabytes": ".0f",
}
_COLUMNS = ("", "Binds/s", "With events, /s", "CPU, ms a pod", "Memory, MB")
_REPLAY_THREADS = 2


def run(workloads: list[Workload], rounds: int, *, all_nodes: bool = False) -> None:
    """The workloads share one fleet. `all_nodes` adds a contender to the first."""
    with Sandbox() as sandbox:
        arena = Arena(sandbox, workloads[0].nodes)
        for workload in workloads:
            contenders: dict[str, Start] = {
                BERTH: arena.start_berth_under_a_budget,
                KUBE_SCHEDULER: arena.start_kube_scheduler,
            }
            if all_nodes and workload is workloads[0]:
                scoring_all = partial(arena.start_kube_scheduler, percentage=100)
                contenders[f"{KUBE_SCHEDULER}, scoring all nodes"] = scoring_all
            turns = defaultdict(list)
            for _ in range(rounds):
                for name, start in contenders.items():
                    turns[name].append(arena.take_turn(workload, start))
            _print(workload, turns)


def run_ceiling(workload: Workload, rounds: int) -> None:
    """Berth beside a replay of its own bindings, which costs the API server the same."""
    with Sandbox() as sandbox:
        arena = Arena(sandbox, workload.nodes)
        turns = defaultdict(list)
        for _ in range(rounds):
            turns[BERTH].append(arena.take_turn(workload, arena.start_berth))
            for name, events in (("Binds and events only", True), ("Binds only", False)):
                start = partial(_replay, arena, arena.last_placement, has_events=events)
                turns[name].append(arena.take_turn(workload, start, has_events=events))
    ours = [turn.rate_with_events for turn in turns[BERTH]]
    rates = {name: [turn.rate_with_events for turn in each] for name, each in turns.items()}
    rows = [[name, median(each), ratio(ours, each)] for name, each in rates.items()]
    title = f"The API server's ceiling: {workload.title}"
    print_table(title, ["", "Pods/s", "Berth's share"], rows)


def _replay(arena: Arena, node_of: dict[str, str], *, has_events: bool) -> list[Process]:
    client = arena.plane.client
    bindings = [
        Bind(pod=pod, node=node_of[pod.name], decision=Decision(summary={}, details={}))
        for pod in map(parse_pending, client.items(PODS))
    ]
    reporter = Reporter(client, scheduler_name="replay", identity="replay", may_act=lambda: True)

    def send(wave: list[Bind]) -> None:
        for at, failure in client.write_all([binding_of(each) for each in wave]):
            if has_events and not failure:
                reporter.scheduled(wave[at].pod, wave[at].node)

    waves = Waves(send, threads=_REPLAY_THREADS)
    arena.plane.sandbox.on_exit(reporter.close)
    arena.plane.sandbox.on_exit(partial(waves.close, wait=True))
    for each in bindings:
        waves.put(each)
    return []


def _print(workload: Workload, turns: dict[str, list[Turn]]) -> None:
    rows = []
    for name, each in turns.items():
        row = [name]
        for field, style in _STYLE_BY_FIELD.items():
            ours = [getattr(turn, field) for turn in turns[BERTH]]
            theirs = [getattr(turn, field) for turn in each]
            row.append(median(ours, style) if name == BERTH else compared(ours, theirs, style))
        rows.append(row)
    print_table(workload.title, _COLUMNS, rows)
