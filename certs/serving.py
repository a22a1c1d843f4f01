"""Serving a certificate from files that may be replaced at any time."""

import contextlib
import ssl
from pathlib import Path

from runtime.errors import InputError
from runtime.logs import logger

_log = logger("certs")

_HANDSHAKE_ROUNDS = 3


class CertificateFiles:
    """Each handshake gets the newest usable pair. A half-written one leaves the last in use."""

    def __init__(self, cert_file: Path, key_file: Path) -> None:
        self.cert_file = cert_file
        self.key_file = key_file
        try:
            self._stamp = self._read_stamp()
            self._current = self._load()
        except OSError as error:
            raise InputError(
                f"The certificate {cert_file} and the key {key_file} are unusable: {error}. "
                "Give a matching pair in PEM format, with no passphrase."
            ) from error

    def gunicorn_settings(self) -> dict[str, object]:
        files = {"certfile": str(self.cert_file), "keyfile": str(self.key_file)}
        return {**files, "ssl_context": lambda _config, _default: self.listening_context()}

    def listening_context(self) -> ssl.SSLContext:
        context = self._current
        context.sni_callback = self._choose_context
        return context

    def verified_until(self, bundle: bytes, host: str) -> float:
        """Shake hands in memory, as a client that trusts `bundle`. Returns the expiry time."""
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts intermediates too.
        trust.load_verify_locations(cadata=bundle.decode())
        to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = trust.wrap_bio(to_client, to_server, server_hostname=host)
        server = self._newest().wrap_bio(to_server, to_client, server_side=True)
        for side in (client, server) * _HANDSHAKE_ROUNDS:
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
        return ssl.cert_time_to_seconds(str((client.getpeercert() or {})["notAfter"]))

    def _choose_context(self, connection: ssl.SSLObject, _name: str | None, _: object) -> None:
        connection.context = self._newest()

    def _newest(self) -> ssl.SSLContext:
        try:
            stamp = self._read_stamp()
            if stamp != self._stamp:
                self._stamp = stamp
                self._current = self._load()
                _log.info("serving a new certificate", file=self.cert_file)
        except OSError as error:
            _log.warning("kept the last good certificate", error=str(error))
        return self._current

    def _read_stamp(self) -> list[tuple[int, int, int]]:
        stats = [self.cert_file.stat(), self.key_file.stat()]
        return [(stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats]

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Without a password, OpenSSL would prompt for an encrypted key's.
        context.load_cert_chain(self.cert_file, self.key_file, password="")
        return context
