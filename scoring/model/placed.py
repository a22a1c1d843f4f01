"""The loads that are on nodes at one moment, with what each draws from every metric and budget.

This is a copy, so it can be read while the ledger goes on changing.
"""

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scoring.model.arrays import Floats, Ints, Mask, ratio
from scoring.model.draw import MILLICORES_IN_A_CORE, Tariff, as_measured, is_unlearnt
from scoring.model.impact import CPU_ENTRY
from scoring.model.in_flight import Loads
from scoring.model.load_kinds import KindDemands, LoadKinds
from scoring.model.load_table import LONGEST_START_SECONDS, NO_NODE, LoadTable
from scoring.model.pod_info import PodInfo
from scoring.model.publication import Publication


class LateToStart(NamedTuple):
    pod: PodInfo
    node: str
    is_stalled: bool


@dataclass(kw_only=True)
class Placed:
    """Arrays are by load, and mean what the `LoadTable`'s do."""

    publication: Publication
    now: float
    demands: KindDemands
    all_pods: list[PodInfo | None]
    lines: Ints
    """Each load's position in `all_pods`."""
    column: Ints
    kind: Ints
    start: Floats
    ended: Floats
    """A pod that is being deleted may end at any moment, so it has `now`."""
    is_main: Mask
    is_running: Mask
    is_stalled: Mask
    came_past_the_foot: Mask
    pace: Floats
    raised_by: Floats
    raised_at: Floats
    raise_is_inherited: Mask
    priority: Ints
    created: Floats
    core_dips: Floats
    part_dips: Floats
    """These two are as the `PodUsage`'s. The second is rows by loads."""

    @functools.cached_property
    def past_times(self) -> Floats:
        past_age = self.publication.measurements.past_age
        return self.now - past_age - self.publication.past.ages

    def loads(self, row: int, account_of: Ints, windows: Floats, is_held: Mask) -> Loads:
        """For one row. The other arguments are by node."""
        impact = self.publication.impact
        cautious = self._toward_the_limit(impact.on_rows, row)
        likely = cautious
        if impact.likely_on_rows is not impact.on_rows:
            likely = self._toward_the_limit(impact.likely_on_rows, row)
        charged = cautious
        if impact.flattening is not None:
            # One that climbed the foot keeps its price, or that rise would hide what is to come.
            flatter = self._toward_the_limit(impact.for_added_load, row)
            charged = np.where(self.came_past_the_foot, flatter, cautious)
        lasting = self._draws(self.demands.lasting, row, charged)
        return Loads(
            account=account_of[self.column],
            start=self.start,
            ended=self.ended,
            is_running=self.is_running,
            is_stalled=self.is_stalled,
            is_held=is_held[self.column] & (lasting > 0),
            window=windows[self.column],
            took=self.demands.took[:, row][self.kind],
            at_first=self._draws(self.demands.at_first, row, charged),
            lasting=lasting,
            in_a_wave=impact.first_window_margins[row] * lasting,
            least=self._draws(self.demands.least, row, likely),
            most=self._draws(self.demands.most, row, cautious),
            dip=np.where(self.pace < 1, 0.0, self._dips(row, cautious)),
            throttled_by=(1 - self.pace) * lasting,
            raised_by=self.raised_by * lasting,
            raised_at=self.raised_at,
            raise_is_inherited=self.raise_is_inherited,
        )

    def behind(self, pod: PodInfo) -> Mask:
        """The loads of the pods that come after this one, by priority and then age."""
        is_younger_equal = (self.priority == pod.priority) & (self.created >= pod.created)
        is_behind = (self.priority < pod.priority) | is_younger_equal
        # A stalled load may stay so for ever, and no pod should be kept waiting for its end.
        behind: Mask = is_behind & ~self.is_stalled & (self.ended >= self.now)
        return behind

    def ended_since(self, time: float) -> Mask:
        ended_since: Mask = np.isfinite(self.ended) & (self.ended >= time)
        return ended_since

    def drawn(self, chosen: Mask) -> Floats:
        """What these loads draw or may yet, toward the limit. Rows by nodes."""
        nodes = len(self.publication.criteria.nodes)
        columns = self.column[chosen]
        sums = [np.bincount(columns, each[chosen], nodes) for each in self._drawn]
        return np.array(sums, dtype=float).reshape(len(self._drawn), nodes)

    def drawn_by_namespace(self, row: int, nodes: Mask) -> dict[str, float]:
        """What the pods on those nodes draw from one row, or may yet."""
        totals = defaultdict[str, float](float)
        chosen = nodes[self.column] & np.isinf(self.ended)
        lines = self.lines[chosen].tolist()
        for line, amount in zip(lines, self._drawn[row, chosen].tolist(), strict=True):
            if pod := self.all_pods[line]:
                totals[pod.namespace] += amount
        return totals

    def excess(self, resources: slice) -> Floats:
        """Resources by nodes: how far pods are known to exceed their requests."""
        nodes = len(self.publication.criteria.nodes)
        by_kind = self.demands.excess[:, resources].T
        if not by_kind.any():
            return np.zeros((len(by_kind), nodes))
        is_live = np.isinf(self.ended)
        columns = self.column[is_live]
        kinds = self.kind[is_live]
        return np.array([np.bincount(columns, each[kinds], nodes) for each in by_kind], dtype=float)

    def likely_draws(self, row: int) -> Floats:
        """What each draws now, as measured where it is, and without the margins of a charge."""
        impact = self.publication.impact
        likely = self._toward_the_limit(impact.likely_on_rows, row)
        cautious = self._toward_the_limit(impact.on_rows, row)
        is_guess = is_unlearnt(
            self._draws(self.demands.likely, row, likely),
            self._draws(self.demands.lasting, row, cautious),
        )
        draws = np.where(
            is_guess,
            self._draws_now(self.demands.lasting, row, cautious),
            self._draws_now(self.demands.likely, row, likely),
        )
        return np.where(self.is_running & np.isinf(self.ended), draws, 0.0)

    def is_guessed(self, row: int) -> Mask:
        """Where nothing but its requests says what a running load draws."""
        is_unwatched = self.demands.took[:, row][self.kind] >= self.publication.impact.warm_up
        is_measured = np.isfinite(self._millicores) & self.publication.impact.is_per_core_used[row]
        guessed: Mask = is_unwatched & ~(is_measured | np.isfinite(self._parts[:, row]))
        return guessed & self.is_running

    def late_to_start(self) -> list[LateToStart]:
        """Pods in a back-off, or not started a window after their bind. The oldest comes first."""
        waited = self.now - (self.start - LONGEST_START_SECONDS)
        is_late = self.is_stalled | (waited > self.publication.impact.default_window)
        found = {}
        for load in np.flatnonzero(is_late & ~self.is_running & np.isinf(self.ended)).tolist():
            if pod := self.all_pods[self.lines[load]]:
                node = self.publication.criteria.nodes[self.column[load]]
                found[pod.key] = LateToStart(pod, node, is_stalled=bool(self.is_stalled[load]))
        return sorted(found.values(), key=lambda each: (each.pod.bound_at, each.pod.key))

    @functools.cached_property
    def _drawn(self) -> Floats:
        """Rows by loads. A load that is still waited for may come to more than is measured."""
        impact = self.publication.impact
        if not len(self.kind):
            return np.zeros((len(impact.is_held), 0))
        charged = self.demands.lasting[self.kind]
        measured = as_measured(charged, self._millicores, self._parts, impact)
        age = self.now - self.start - impact.default_window
        drawn = []
        for row in range(len(impact.is_held)):
            prices = self._toward_the_limit(impact.on_rows, row)
            by_measure = np.einsum("ld,dl->l", measured[:, row], prices)
            by_charge = np.einsum("ld,dl->l", charged[:, row], prices)
            has_settled = self.is_running & (age >= self.demands.took[:, row][self.kind])
            drawn.append(np.where(has_settled, by_measure, np.maximum(by_measure, by_charge)))
        return np.array(drawn)

    @functools.cached_property
    def _millicores(self) -> Floats:
        """What each uses, or NaN. Pods that are not measured use no more than their node does."""
        used = MILLICORES_IN_A_CORE * self._by_load(self.publication.pod_usage.cores)
        on_node = MILLICORES_IN_A_CORE * self.publication.measurements.cores_used
        is_rest = np.isnan(used) & self.is_running & np.isinf(self.ended)
        if not len(used):
            return used
        charged = np.where(is_rest, self.demands.lasting[self.kind, :, CPU_ENTRY].max(axis=1), 0)
        share = ratio(on_node, np.bincount(self.column, charged, len(on_node)).astype(float))
        return np.where(is_rest, charged * np.minimum(share, 1)[self.column], used)

    @functools.cached_property
    def _parts(self) -> Floats:
        """Loads by rows."""
        return np.array([self._by_load(each) for each in self.publication.pod_usage.parts]).T

    def _draws_now(self, by_kind: Floats, row: int, prices: Floats) -> Floats:
        """With throttles and measurements taken into account."""
        figures = by_kind[self.kind]
        figures[..., CPU_ENTRY] *= self.pace[:, np.newaxis]
        measured = as_measured(figures, self._millicores, self._parts, self.publication.impact)
        draws: Floats = np.einsum("ld,dl->l", measured[:, row], prices)
        return draws

    def _by_load(self, by_pod: dict[str, float]) -> Floats:
        """All that is measured of a pod is put down to its main load."""
        if not by_pod:
            return np.full(len(self.lines), np.nan)
        pods = (self.all_pods[line] for line in self.lines.tolist())
        values = np.array([by_pod.get(pod.key, np.nan) if pod else np.nan for pod in pods], float)
        return np.where(self.is_main, values, 0 * values)

    def _dips(self, row: int, prices: Floats) -> Floats:
        if self.publication.pod_usage.parts[row]:
            return self.part_dips[row, :]
        if not self.publication.impact.is_per_core_used[row]:
            return np.zeros_like(self.core_dips)
        dips: Floats = MILLICORES_IN_A_CORE * self.core_dips * prices[CPU_ENTRY]
        return dips

    def _toward_the_limit(self, impact: Floats, row: int) -> Floats:
        """Resources by loads."""
        sign = self.publication.criteria.sign
        by_node = impact[:, row] * sign[row] if row < len(sign) else impact[:, row]
        return by_node.take(self.column, axis=1)

    def _draws(self, figures: Floats, row: int, prices: Floats) -> Floats:
        draws: Floats = np.einsum("ld,dl->l", figures[:, row].take(self.kind, axis=0), prices)
        return draws


def place(
    table: LoadTable,
    kinds: LoadKinds,
    tariff: Tariff,
    publication: Publication,
    now: float,
) -> Placed:
    """Where pods move no metric and no budget, it has no loads."""
    usage = publication.pod_usage
    lines = np.zeros(0, dtype=np.int64)
    if publication.impact.has_any:
        lines = np.flatnonzero((table.column != NO_NODE) & ~table.has_finished)
    ended = table.ended[lines]
    return Placed(
        publication=publication,
        now=now,
        demands=kinds.demands(tariff),
        all_pods=table.pods.copy() if len(lines) else [],
        lines=lines,
        column=table.column[lines],
        kind=table.kind[lines],
        start=table.start[lines],
        ended=np.where(table.is_terminating[lines], np.minimum(ended, now), ended),
        is_main=table.is_main[lines],
        is_running=table.is_running[lines],
        is_stalled=table.is_stalled[lines],
        came_past_the_foot=table.came_past_the_foot[lines],
        pace=table.pace[lines],
        raised_by=table.raised_by[lines],
        raised_at=table.raised_at[lines],
        raise_is_inherited=table.raise_is_inherited[lines],
        priority=table.priority[lines],
        created=table.created[lines],
        core_dips=table.by_line(usage.core_dips)[lines],
        part_dips=np.array([table.by_line(each)[lines] for each in usage.part_dips]),
    )
