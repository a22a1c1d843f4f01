"""Reading what a pod asks for from its annotations, with its namespace's as defaults."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kube import annotations as keys
from kube.objects import NAME_RULE, is_name
from runtime.errors import nearest, quote
from webhook.rules.model import Namespace, Verdict

MAX_PROFILES = 32


class Wish(NamedTuple):
    key: str
    value: str
    inherited_from: str | None = None

    @property
    def is_own(self) -> bool:
        return self.inherited_from is None

    def with_value(self, value: str) -> "Wish":
        return self if value == self.value else Wish(self.key, value, self.inherited_from)

    def __str__(self) -> str:
        owner = "" if self.is_own else f"namespace {quote(self.inherited_from)}'s "
        key = self.key if self.key in keys.KEYS else quote(self.key)
        return f"{owner}annotation {key}: {quote(self.value)}"


class Wishes:
    """Looks annotations up, and notes in the verdict each value that cannot be used."""

    def __init__(self, own: Mapping[str, str], namespace: Namespace, verdict: Verdict) -> None:
        self._own = own
        self._namespace = namespace
        self._verdict = verdict
        self._keys = {*own, *namespace.annotations}

    def has(self, key: str) -> bool:
        return key in self._keys

    def has_own(self) -> bool:
        return any(map(keys.is_berths, self._own))

    def get(self, annotation: str) -> Wish | None:
        """The valid value in force for an annotation."""
        spellings = keys.spellings_of(annotation)
        if self._keys.isdisjoint(spellings):
            return None
        valid = []
        for wish in self._of_the_pod(spellings) or self._defaults(spellings):
            if checked := self._checked(wish):
                valid.append(checked)
        if not valid:
            return None
        if valid[0].value != valid[-1].value:
            self._verdict.denials.append(
                f"{valid[0]} and {valid[-1]} differ. They mean the same thing, so keep one."
            )
            return None
        return valid[0]

    def default(self, annotation: str) -> Wish | None:
        """The namespace's, whatever the pod says."""
        if annotation not in self._namespace.annotations:
            return None
        [wish] = self._defaults([annotation])
        return self._checked(wish)

    def profiles(self) -> list[Wish]:
        """One wish for each profile named: the namespace's, then the pod's."""
        if not self.has(keys.PROFILE):
            return []
        lists = [
            *self._defaults([keys.PROFILE]),
            Wish(keys.PROFILE, self._own.get(keys.PROFILE, "")),
        ]
        named = [
            wish.with_value(name)
            for wish in lists
            for name in dict.fromkeys(part.strip() for part in wish.value.split(","))
            if name
        ]
        if len(named) > MAX_PROFILES:
            self._verdict.denials.append(
                f"annotation {keys.PROFILE} names {len(named)} profiles. "
                f"Use at most {MAX_PROFILES}."
            )
            return []
        return named

    def weights(self) -> list[Wish]:
        """The weight annotations in force, invalid ones included."""
        defaults = self._namespace.annotations
        weights = [
            # A copy of the namespace's weight is still the namespace's wish on a second pass.
            Wish(key, text, self._namespace.name if defaults.get(key) == text else None)
            for key, text in {**defaults, **self._own}.items()
            if key.startswith(keys.WEIGHT_PREFIX)
        ]
        self._verdict.warnings += [
            f"{wish} is not a weight, so the configured one applies. "
            'Use a decimal of 0 or more, like "2.5".'
            for wish in weights
            if keys.parse_weight(wish.value) is None
        ]
        return weights

    def _of_the_pod(self, names: Sequence[str]) -> list[Wish]:
        return [Wish(key, self._own[key]) for key in names if key in self._own]

    def _defaults(self, names: Sequence[str]) -> list[Wish]:
        defaults = self._namespace.annotations
        return [Wish(key, defaults[key], self._namespace.name) for key in names if key in defaults]

    def _checked(self, wish: Wish) -> Wish | None:
        value = keys.normalised(wish.key, wish.value)
        if wish.key == keys.THROTTLE:
            return self._checked_throttle(wish, value)
        choices = keys.FIXED_VALUES.get(wish.key)
        if wish.key == keys.BUILD and not wish.is_own:
            choices = ("true", "false", "allowed")
        if choices is None and not is_name(value):
            self._verdict.denials.append(f"{wish} is not a valid name. Use {NAME_RULE}.")
        elif choices is not None and value not in choices:
            self._verdict.denials.append(f"{wish} is unknown. {choose_from(value, choices)}")
        else:
            return wish.with_value(value)
        return None

    def _checked_throttle(self, wish: Wish, value: str) -> Wish | None:
        if value == "false" or keys.throttle_share(value):
            return wish.with_value(value)
        self._verdict.denials.append(
            f"{wish} is not a share of the CPU request. "
            'Use a percentage above 0 and up to 100, like "25%", or "false".'
        )
        return None


def choose_from(value: str, choices: Sequence[str]) -> str:
    near = nearest(value, choices)
    hint = f"Did you mean {quote(near)}? " if near else ""
    return f"{hint}Use one of: {', '.join(choices)}."
