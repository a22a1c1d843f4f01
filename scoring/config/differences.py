"""What an edit of the config changes, for the log."""

from collections.abc import Iterator

from runtime.configfile import ConfigFile, Location
from runtime.errors import format_path, quote

_MOST_LISTED = 50
_MAY_HOLD_SECRETS = {"prometheusURL", "prometheus", "clientConnection"}


def differences(old_text: str, new_text: str) -> list[str]:
    """Both are valid configs."""
    old, new = (dict(_leaves(ConfigFile.parse(each, "").data, ())) for each in (old_text, new_text))
    changed = [path for path in {**old, **new} if old.get(path) != new.get(path)]
    lines = [_words(path, old.get(path), new.get(path)) for path in changed[:_MOST_LISTED]]
    if len(changed) > _MOST_LISTED:
        lines.append(f"and {len(changed) - _MOST_LISTED} more")
    return lines


def _leaves(value: object, path: tuple[str | int, ...]) -> Iterator[tuple[Location, object]]:
    if isinstance(value, dict | list) and value:
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, (*path, step))
    else:
        yield path, value


def _words(path: Location, old: object, new: object) -> str:
    if _MAY_HOLD_SECRETS.intersection(path):
        return f"{format_path(path)}: changed"
    return f"{format_path(path)}: {_shown(old)} -> {_shown(new)}"


def _shown(value: object) -> str:
    if value is None:
        return "unset"
    return str(value) if value in ({}, []) else quote(value)
