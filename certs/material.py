"""The self-managed certificates as the Secret holds them, and the rules for renewing them.

tls.crt, tls.key   the serving certificate
ca.crt             every CA that is still valid
ca.key             the key of the CA that signs
next-ca.key        during a rotation, the next CA's key
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from certs.issuing import KeyPair, issue_authority, issue_serving

NEXT_CA_KEY = "next-ca.key"
# As with cert-manager, renewal comes with a third of a lifetime left.
_SHARE_LEFT_AT_RENEWAL = 1 / 3


@dataclass(frozen=True)
class Terms:
    host: str
    serving_lifetime: timedelta
    authority_lifetime: timedelta


@dataclass(frozen=True)
class Material:
    trusted: tuple[x509.Certificate, ...]
    """Every CA that has not expired. A replica may still be serving an older one's certificate."""
    authority: KeyPair
    successor: KeyPair | None = None
    """A new CA that is trusted, but signs nothing until every API server has heard of it."""
    serving: KeyPair | None = None

    @classmethod
    def parse(cls, files: Mapping[str, bytes]) -> "Material | None":
        """None if there is no usable CA. Any other damaged part is left out, and so made anew."""
        trusted = _certificates(files.get("ca.crt", b""))
        authority = _pair(trusted, files.get("ca.key", b""))
        if authority is None:
            return None
        successor = _pair(trusted, files.get(NEXT_CA_KEY, b""))
        serving = _pair(_certificates(files.get("tls.crt", b"")), files.get("tls.key", b""))
        return cls(trusted=trusted, authority=authority, successor=successor, serving=serving)

    @property
    def bundle(self) -> bytes:
        return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in self.trusted)

    def files(self) -> dict[str, bytes]:
        files = {"ca.crt": self.bundle, "ca.key": self.authority.key_pem}
        if self.successor:
            files[NEXT_CA_KEY] = self.successor.key_pem
        if self.serving:
            files |= {"tls.crt": self.serving.certificate_pem, "tls.key": self.serving.key_pem}
        return files


def renewed(
    material: Material | None, terms: Terms, now: datetime, *, successor_is_known: bool
) -> Material:
    """Whatever has less than a third of its lifetime left is replaced."""
    if material is None or not _is_valid(material.authority.certificate, now):
        material = _starting_over(material, terms, now)
    if material.successor and successor_is_known:
        material = replace(material, authority=material.successor, successor=None)
    is_ageing = _is_due(material.authority.certificate, terms.authority_lifetime, now)
    if is_ageing and material.successor is None:
        successor = issue_authority(now=now, lifetime=terms.authority_lifetime)
        material = replace(
            material, trusted=(*material.trusted, successor.certificate), successor=successor
        )
    if not _can_go_on_serving(material, terms, now):
        serving = issue_serving(
            material.authority, [terms.host], now=now, lifetime=terms.serving_lifetime
        )
        material = replace(material, serving=serving)
    return replace(material, trusted=tuple(ca for ca in material.trusted if _is_valid(ca, now)))


def _starting_over(material: Material | None, terms: Terms, now: datetime) -> Material:
    """With no working CA there is no traffic to protect, so the switch is made at once."""
    if material and material.successor and _is_valid(material.successor.certificate, now):
        return Material(trusted=material.trusted, authority=material.successor)
    authority = issue_authority(now=now, lifetime=terms.authority_lifetime)
    return Material(trusted=(authority.certificate,), authority=authority)


def _can_go_on_serving(material: Material, terms: Terms, now: datetime) -> bool:
    if material.serving is None:
        return False
    certificate = material.serving.certificate
    try:
        certificate.verify_directly_issued_by(material.authority.certificate)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
        return False
    is_named = terms.host in names.get_values_for_type(x509.DNSName)
    return is_named and not _is_due(certificate, terms.serving_lifetime, now)


def _is_valid(certificate: x509.Certificate, now: datetime) -> bool:
    return certificate.not_valid_after_utc > now


def _is_due(certificate: x509.Certificate, lifetime: timedelta, now: datetime) -> bool:
    return certificate.not_valid_after_utc - now < _SHARE_LEFT_AT_RENEWAL * lifetime


def _certificates(pem: bytes) -> tuple[x509.Certificate, ...]:
    try:
        return tuple(x509.load_pem_x509_certificates(pem))
    except ValueError:
        return ()


def _pair(certificates: tuple[x509.Certificate, ...], key_pem: bytes) -> KeyPair | None:
    try:
        key = serialization.load_pem_private_key(key_pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        return None
    return next(
        (KeyPair(each, key) for each in certificates if each.public_key() == key.public_key()), None
    )
