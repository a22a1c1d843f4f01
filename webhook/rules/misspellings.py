"""Warnings for annotation keys that are nearly Berth's, and so silently do nothing."""

import functools
import itertools
import re
from collections.abc import Iterable

from kube.annotations import KEYS, WEIGHT_PREFIX, is_berths
from runtime.errors import nearest, quote

_NAMES = {
    domain: [key.partition("/")[2] for key in sorted(KEYS) if key.startswith(f"{domain}/")]
    for domain in sorted({key.partition("/")[0] for key in KEYS})
}
# Fuzzy matching is slow, and a pod can carry thousands of keys.
_MOST_KEYS_COMPARED = 100
_LONGEST_KEY = 317


def misspelt_keys(keys: Iterable[str]) -> list[str]:
    return [
        f"annotation {quote(key)} has no effect. Did you mean {quote(intended)}?"
        for key in itertools.islice(keys, _MOST_KEYS_COMPARED)
        if not is_berths(key) and (intended := _intended(key[:_LONGEST_KEY]))
    ]


@functools.lru_cache(maxsize=1024)
def _intended(key: str) -> str | None:
    prefix, _, name = key.rpartition("/")
    domain = nearest(prefix, _NAMES)
    if domain is None:
        return None
    word, *metric = re.split(r"[-_.]", name, maxsplit=1)
    if WEIGHT_PREFIX.startswith(domain) and nearest(word, ["weight"]):
        return WEIGHT_PREFIX + (metric[0] if metric else "<metric>")
    near = nearest(name, _NAMES[domain], cutoff=0.75)
    return f"{domain}/{near}" if near else None
