"""What it takes to reach an API server and be known to it."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Credentials:
    server: str
    headers: tuple[str, ...]
    namespace: str
    ca: bytes | None
    certificate: bytes | None = None
    key: bytes | None = None
    verifies: bool = True
    tls_server_name: str | None = None
    proxy: str | None = None
    """The kubeconfig's `proxy-url`: http, https or socks5."""
    max_age: float = math.inf
    """After this many seconds they are read again. Otherwise only a refusal prompts that."""
