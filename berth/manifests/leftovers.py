"""What an earlier run wrote for annotations that have since been edited. Merging never removes."""

from collections.abc import Iterator
from dataclasses import replace

from kube import annotations as keys
from kube.objects import Json, annotations_of
from webhook.rules.admission import Context, admit
from webhook.rules.model import Namespace
from webhook.rules.summary import additions, patched, phrases_of

_PERGOLA = (keys.PROJECT, keys.STAGE, keys.STAGE_TYPE, keys.BUILD)


def leftovers(pod: Json, context: Context) -> list[str]:
    """One warning, if there are any. Without any such annotation they may well be the author's."""
    own = annotations_of(pod)
    has = list(phrases_of(pod))
    if keys.normalised(keys.INJECT, own.get(keys.INJECT, "")) == "false":
        return []
    suspects = {phrase for group in _traces(own, has, context) for phrase in group}
    if not suspects:
        return []
    stale = suspects - _written_for(own, context)
    found = "; ".join(dict.fromkeys(each for each in has if each in stale))
    if not found:
        return []
    return [
        f"the spec still holds what its annotations no longer ask for: {found}. "
        "If an earlier run wrote that, remove it, or mutate the original manifest."
    ]


def _traces(own: dict[str, str], has: list[str], context: Context) -> Iterator[set[str]]:
    """Groups of phrases that the pod has, and that look like Berth's."""
    has_class = not own.keys().isdisjoint(keys.spellings_of(keys.WORKLOAD_CLASS))
    choices = [{keys.WORKLOAD_CLASS: "eco"}]
    if has_class:
        choices.append({keys.WORKLOAD_CLASS: "performance"})
    if keys.PROFILE in own:
        choices += [{keys.PROFILE: name} for name in context.settings.profiles]
    if keys.SCHEDULE in own:
        choices.append({keys.SCHEDULE: "true"})
    if len(has) > 1 or keys.SCHEDULE in own:  # Every pod has a scheduler.
        anywhere = Context(Namespace(""), replace(context.settings, require_grant=False))
        written = (_written_for(each, anywhere) for each in choices)
        yield from (group for group in written if group.issubset(has))
    if not own.keys().isdisjoint(_PERGOLA):
        yield {
            each for each in has if each.startswith("tolerate pergola.cloud/") and ":" not in each
        }


def _written_for(annotations: dict[str, str], context: Context) -> set[str]:
    bare = {"metadata": {"annotations": annotations}, "spec": {}}
    return set(additions(bare, patched(bare, admit(bare, context).patch)))
