"""Serving a certificate that may be replaced at any time, from memory or from files."""

import contextlib
import os
import ssl
import tempfile
from pathlib import Path

from runtime.errors import InputError
from runtime.logs import logger

_log = logger("certs")

_HANDSHAKE_ROUNDS = 3


class Served:
    """Each handshake gets the newest certificate."""

    def __init__(self) -> None:
        self._current = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._pem = b""

    def serve(self, pem: bytes) -> None:
        """A certificate and its key. OpenSSL reads only files, so this one has no name."""
        if pem != self._pem:
            with tempfile.TemporaryFile(buffering=0) as file:
                file.write(pem)
                path = Path(f"/dev/fd/{file.fileno()}")
                self._current = _load(cert_file=path, key_file=path)
            if self._pem:
                _log.info("serving a new certificate")
            self._pem = pem

    def gunicorn_settings(self) -> dict[str, object]:
        """It uses TLS only if it is given a file."""
        return {
            "certfile": os.devnull,
            "ssl_context": lambda _config, _default: self.listening_context(),
        }

    def listening_context(self) -> ssl.SSLContext:
        context = self._current
        context.sni_callback = self._choose_context
        return context

    def verified_until(self, bundle: bytes, host: str) -> float:
        """Shake hands in memory, as a client that trusts `bundle`. Returns the expiry time."""
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts intermediates too.
        trust.load_verify_locations(cadata=bundle.decode())
        to_client = ssl.MemoryBIO()
        to_server = ssl.MemoryBIO()
        client = trust.wrap_bio(to_client, to_server, server_hostname=host)
        server = self._newest().wrap_bio(to_server, to_client, server_side=True)
        for side in (client, server) * _HANDSHAKE_ROUNDS:
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
        return ssl.cert_time_to_seconds(str((client.getpeercert() or {})["notAfter"]))

    def _choose_context(self, connection: ssl.SSLObject, _name: str | None, _: object) -> None:
        connection.context = self._newest()

    def _newest(self) -> ssl.SSLContext:
        return self._current


class CertificateFiles(Served):
    """They may be replaced at any time. A half-written pair leaves the last in use."""

    def __init__(self, cert_file: Path, key_file: Path) -> None:
        super().__init__()
        self._files = cert_file, key_file
        try:
            self._stamp = self._read_stamp()
            self._current = _load(*self._files)
        except OSError as error:
            raise InputError(
                f"The certificate {cert_file} and the key {key_file} are unusable: {error}. "
                "Give a matching pair in PEM format, with no passphrase."
            ) from error

    def _newest(self) -> ssl.SSLContext:
        try:
            stamp = self._read_stamp()
            if stamp != self._stamp:
                self._stamp = stamp
                self._current = _load(*self._files)
                _log.info("serving a new certificate", file=self._files[0])
        except OSError as error:
            _log.warning("kept the last good certificate", error=str(error))
        return self._current

    def _read_stamp(self) -> list[tuple[int, int, int]]:
        return [(stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in map(os.stat, self._files)]


def _load(cert_file: Path, key_file: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # Without a password, OpenSSL would prompt for an encrypted key's.
    context.load_cert_chain(cert_file, key_file, password="")
    return context
