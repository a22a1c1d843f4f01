"""The admission rules for one pod: what to add, what to deny and what to warn of."""

from dataclasses import dataclass, replace

from kube.annotations import EVICT, INJECT, SCHEDULE, THROTTLE, parse_weight, unknown_weights
from kube.objects import Json, annotations_of, dig
from kube.selectors import Requirement
from runtime.errors import quote
from webhook.rules.contradictions import contradiction
from webhook.rules.joulie import power_placement
from webhook.rules.merge import Merged, TooManyTermsError, merge, spread_identity, write_merged
from webhook.rules.misspellings import misspelt_keys
from webhook.rules.model import Namespace, Placement, Settings, Verdict
from webhook.rules.patch import Patch
from webhook.rules.pergola import dedication_placement
from webhook.rules.pins import Pins
from webhook.rules.scheduling import (
    DAEMONS_HAVE_NODES,
    NODE_IS_NAMED,
    Scheduling,
    check_gang,
    gate_wish,
)
from webhook.rules.terms import Term, own_terms
from webhook.rules.throttling import make_resizable
from webhook.rules.wishes import Wish, Wishes, choose_from

_MIRROR = "kubernetes.io/config.mirror"
_MOST_REQUIREMENTS_NAMED = 4


@dataclass(frozen=True)
class Context:
    namespace: Namespace
    settings: Settings
    from_node: bool = False
    """Whether a kubelet sent the request."""
    from_a_tenant: bool = False
    """Whether it is known to come from neither the DaemonSet controller nor an administrator."""


def admit(
    pod: Json,
    context: Context,
    *,
    is_template: bool = False,
    of_daemon_set: bool = False,
    into_template: bool = False,
) -> Verdict:
    """Judge a pod or a pod template. A verdict with denials has no patch.

    A DaemonSet's controller picks nodes by its template, so affinity helps only `into_template`.
    """
    admission = _Admission(pod, context, of_daemon_set=of_daemon_set, into_template=into_template)
    return admission.run(is_template=is_template)


class _Admission:
    def __init__(
        self, pod: Json, context: Context, *, of_daemon_set: bool, into_template: bool
    ) -> None:
        self._pod = pod
        self._spec: Json = pod.get("spec") or {}
        self._terms = own_terms(self._spec)
        self._annotations = annotations_of(pod)
        self._context = context
        self._verdict = Verdict()
        self._wishes = Wishes(self._annotations, context.namespace, self._verdict)
        self._patch = Patch(pod)
        self._pins = Pins(context.namespace, require_grant=context.settings.require_grant)
        self._node_is_chosen: str | None = None
        self._is_daemon = of_daemon_set or _is_daemon_set_pod(pod)
        self._is_false_daemon = context.from_a_tenant and self._is_daemon and not of_daemon_set
        self._is_unwritten_template = of_daemon_set and not into_template
        if self._is_daemon and not (of_daemon_set and into_template):
            self._node_is_chosen = (
                f"{DAEMONS_HAVE_NODES} "
                "Write it into the DaemonSet's template, as `berth mutate` does."
            )
        elif self._spec.get("nodeName"):
            self._node_is_chosen = NODE_IS_NAMED

    def run(self, *, is_template: bool) -> Verdict:
        verdict = self._verdict
        is_mirror = _MIRROR in self._annotations
        # Anyone can write the mirror annotation, so alone it is no way around a pin.
        if not (is_mirror and self._context.from_node):
            self._check_pins(self._spec, self._annotations)
        if not is_mirror:
            self._grant_wishes()
            check_gang(self._pod, verdict, is_template=is_template)
        elif not self._context.from_node:  # Nor is it a way around the gate.
            self._schedule([], gate_wish(self._wishes, verdict))
        if is_mirror and self._wishes.has_own():
            verdict.warnings.append(
                "Berth's annotations have no effect on a mirror pod. "
                "Write the constraints into the static pod's manifest."
            )
        return Verdict(
            patch=[] if verdict.denials else self._patch.operations,
            denials=list(dict.fromkeys(verdict.denials)),
            warnings=list(dict.fromkeys(verdict.warnings)),
        )

    def _check_pins(self, spec: Json, annotations: dict[str, str]) -> None:
        from_node = self._context.from_node
        self._verdict.denials += self._pins.broken_by(annotations, spec, from_node=from_node)

    def _grant_wishes(self) -> None:
        wishes = self._wishes
        verdict = self._verdict
        verdict.warnings += misspelt_keys(self._annotations)
        namespace = self._context.namespace
        for warning in misspelt_keys(namespace.annotations):
            verdict.warnings.append(f"namespace {quote(namespace.name)}'s {warning}")
        built_in = [
            power_placement(wishes, self._spec, self._terms or (), verdict),
            dedication_placement(wishes, verdict),
        ]
        profiles = self._profiles()
        weights = wishes.weights()
        schedule = wishes.get(SCHEDULE)
        inject = wishes.get(INJECT)
        evict = wishes.get(EVICT)
        throttle = wishes.get(THROTTLE)
        gate = gate_wish(wishes, verdict)
        if (metrics := self._context.settings.metrics) is not None:
            verdict.warnings += unknown_weights((each.key for each in weights), metrics)
        # Faults do not end the work: an UPDATE is judged by all of them, old and new.
        if inject and inject.value == "false":
            self._place([profile for profile in profiles if not profile.is_own])
            if gate and not gate.is_own:
                self._schedule([], gate)
            return
        self._place([*filter(None, built_in), *profiles])
        # The scheduler reads these from the pod alone.
        valid_weights = (each for each in weights if parse_weight(each.value) is not None)
        for wish in (*valid_weights, evict, throttle):
            if wish and wish.key not in self._annotations:
                self._patch.set(("metadata", "annotations", wish.key), wish.value)
        if throttle:
            make_resizable(throttle, self._pod, self._patch, verdict)
        askers = [schedule, *weights] if schedule else weights
        self._schedule([] if schedule and schedule.value == "false" else askers, gate)

    def _schedule(self, askers: list[Wish], gate: Wish | None) -> None:
        scheduling = Scheduling(
            pod=self._pod,
            settings=self._context.settings,
            patch=self._patch,
            verdict=self._verdict,
            is_daemon=self._is_daemon,
            is_false_daemon=self._is_false_daemon,
        )
        scheduling.apply(askers, gate)

    def _profiles(self) -> list[Placement]:
        known = self._context.settings.profiles
        profiles = []
        for wish in self._wishes.profiles():
            if wish.value in known:
                binds = self._context.settings.require_grant and not wish.is_own
                profile = replace(known[wish.value], source=str(wish), is_own=wish.is_own)
                profiles.append(replace(profile, binds=True) if binds else profile)
                continue
            remedy = "Define it under `profiles` in Berth's config, or remove it."
            if known:
                remedy = choose_from(wish.value, sorted(known))
            self._verdict.denials.append(f"{wish} is an unknown profile. {remedy}")
        return profiles

    def _place(self, placements: list[Placement]) -> None:
        try:
            if self._node_is_chosen:
                placements = list(map(self._for_a_chosen_node, placements))
            merged = merge(self._spec, self._terms, placements)
        except TooManyTermsError as error:
            self._verdict.denials.append(str(error))
            return
        self._check_pins({"tolerations": merged.tolerations}, {})
        self._check_possible(merged, placements)
        self._warn_of_kept_spread(placements)
        write_merged(self._patch, self._terms or (), merged)

    def _for_a_chosen_node(self, placement: Placement) -> Placement:
        """Anyone can name a DaemonSet as an owner, so under grants a namespace's profile binds."""
        kept = Placement(placement.source, tolerations=placement.tolerations)
        if placement.is_own and merge(self._spec, self._terms, [placement]).steers:
            warning = f"{placement.source} adds no affinity or spread: {self._node_is_chosen}"
            self._verdict.warnings.append(warning)
        if not (placement.binds and self._is_daemon):
            return kept
        if self._is_unwritten_template and not _is_spelled_out(placement, self._spec, self._terms):
            self._verdict.denials.append(
                f"{placement.source} binds DaemonSets too, and this one would make pods for "
                "other nodes. Write its node affinity into the template, as `berth mutate` does."
            )
        return replace(kept, required=placement.required)

    def _check_possible(self, merged: Merged, placements: list[Placement]) -> None:
        if merged.terms is None:
            return
        selector = self._spec.get("nodeSelector")
        clash = contradiction(selector, merged.terms)
        # A pod that was impossible already is not Berth's to deny.
        if clash and contradiction(selector, self._terms) is None:
            to_blame = (each for each in placements if _asks_for_any(each, clash))
            sources = " and ".join(each.source for each in to_blame)
            needs = " and ".join(
                quote(str(requirement)) for requirement in clash[:_MOST_REQUIREMENTS_NAMED]
            )
            self._verdict.denials.append(
                f"{sources} would leave no possible node: none can meet {needs}. "
                "Change the annotation, or the pod's nodeSelector or node affinity."
            )

    def _warn_of_kept_spread(self, placements: list[Placement]) -> None:
        own = self._spec.get("topologySpreadConstraints")
        if not own:
            return
        skews = {spread_identity(each): each.get("maxSkew") for each in own}
        self._verdict.warnings += [
            f"{placement.source} adds no spread over {each['topologyKey']}, because the pod has "
            "its own. Remove the pod's to use the profile's."
            for placement in placements
            for each in placement.spread
            if skews.get(spread_identity(each), each["maxSkew"]) != each["maxSkew"]
        ]


def _is_spelled_out(placement: Placement, spec: Json, own: list[Term] | None) -> bool:
    selector = spec.get("nodeSelector") or {}
    return merge(spec, own, [placement]).terms is None or any(
        not term.fields
        and all(e.key in selector and e.accepts(selector[e.key]) for e in term.labels)
        for term in placement.terms
    )


def _asks_for_any(placement: Placement, requirements: list[Requirement]) -> bool:
    return any(
        each in requirements for term in placement.terms for each in term.labels | term.fields
    )


def _is_daemon_set_pod(pod: Json) -> bool:
    owners = dig(pod, "metadata", "ownerReferences") or ()
    return any(owner.get("kind") == "DaemonSet" for owner in owners)
