"""Where the webhook's certificate comes from: its own Secret, or files."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from certs.serving import CertificateFiles, Served
from kube.client import ApiError, Client
from runtime.errors import InputError

_DEFAULT_REGISTRATION = "berth"
_SHORTEST_LIFETIME_SECONDS = 5.0
_LONGEST_LIFETIME_SECONDS = timedelta(days=100 * 365).total_seconds()


@dataclass(frozen=True)
class TlsFlags:
    tls_cert_file: Path | None
    tls_key_file: Path | None
    tls_ca_file: Path | None
    tls_secret: str
    service: str
    registration: str | None
    certificate_lifetime: float
    ca_lifetime: float

    def __post_init__(self) -> None:
        if (self.tls_cert_file is None) != (self.tls_key_file is None):
            raise InputError("Give both --tls-cert-file and --tls-key-file, or neither.")
        if self.tls_ca_file and not (self.tls_cert_file and self.registration):
            raise InputError("--tls-ca-file needs --tls-cert-file and --registration. Add them.")
        is_long_enough = self.certificate_lifetime >= _SHORTEST_LIFETIME_SECONDS
        is_in_order = self.certificate_lifetime <= self.ca_lifetime <= _LONGEST_LIFETIME_SECONDS
        if not (is_long_enough and is_in_order):
            raise InputError(
                f"--certificate-lifetime is {self.certificate_lifetime:g}s and --ca-lifetime is "
                f"{self.ca_lifetime:g}s. Use 5s to 100 years, with the CA's no shorter."
            )


class Tls(NamedTuple):
    served: Served
    start_keeping: Callable[[], None] = lambda: None
    """Each worker calls it, since it starts threads."""
    not_ready: Callable[[], str | None] = lambda: None


def prepare_tls(flags: TlsFlags, connect: Callable[[], Client]) -> Tls:
    served: Served | None = None
    if flags.tls_cert_file and flags.tls_key_file:
        served = CertificateFiles(flags.tls_cert_file, flags.tls_key_file)
        if flags.registration is None:
            return Tls(served)
    # These load cryptography, which files with no registration can do without.
    from certs.keeper import Keeper
    from certs.material import Terms
    from certs.secret import ManagedSecret

    client = connect()
    host = f"{flags.service}.{client.namespace}.svc"
    authority: ManagedSecret | Path | None = flags.tls_ca_file
    if served is None:
        terms = Terms(
            host=host,
            serving_lifetime=timedelta(seconds=flags.certificate_lifetime),
            authority_lifetime=timedelta(seconds=flags.ca_lifetime),
        )
        served = Served()
        authority = ManagedSecret(client, flags.tls_secret, terms, served)
        try:
            authority.sync([])
        except ApiError as error:
            raise InputError(
                f"Cannot keep certificates in Secret {client.namespace}/{flags.tls_secret}: "
                f"{error}. Create it and grant access, or pass --tls-cert-file and --tls-key-file."
            ) from error
        client.close()  # Workers must not share a connection.

    registration = flags.registration or _DEFAULT_REGISTRATION
    keeper = Keeper(client, served, registration=registration, host=host, authority=authority)
    return Tls(served, start_keeping=keeper.start, not_ready=keeper.not_ready)
