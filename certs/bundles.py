"""What to publish, while other replicas may still serve certificates of other CAs."""

import re
from collections.abc import Sequence

# Longer than a rolling update takes, or a changed Secret to reach every replica.
GRACE_SECONDS = 600.0
_CERTIFICATE = re.compile(rb"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----")


class Strangers:
    """The published CAs that are not this replica's. Each is left there for a while."""

    def __init__(self) -> None:
        self._seen_at: dict[bytes, float] = {}

    def bundle_for(self, own: bytes, published: Sequence[bytes], now: float) -> bytes:
        mine = _CERTIFICATE.findall(own)
        bundles = map(_CERTIFICATE.findall, published)
        others = (each for bundle in bundles for each in bundle if each not in mine)
        self._seen_at = {each: self._seen_at.get(each, now) for each in others}
        kept = [each for each, at in self._seen_at.items() if now - at < GRACE_SECONDS]
        # In one order, so that replicas which want the same CAs do not undo each other.
        return b"".join(each + b"\n" for each in sorted({*mine, *kept})) if kept else own
