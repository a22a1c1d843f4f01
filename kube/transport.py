"""HTTP to the API server, by libcurl. Through urllib3 a placement takes 1.8 times the CPU."""

import math
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from http import HTTPStatus
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import pycurl

from kube.credentials import Credentials
from kube.objects import FIELD_MANAGER
from runtime.turns import Turn

T = TypeVar("T")

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.02
_CHECKS_THE_NAME = 2
_CONNECT_SECONDS = 5


class Request(NamedTuple):
    method: str
    target: str
    timeout: float
    """For the whole exchange; for a stream, the longest silence."""
    on_body: Callable[[bytes], int | None]
    on_header: Callable[[bytes], None] | None = None
    body: bytes = b""
    content_type: str = "application/json"
    is_stream: bool = False
    may_send: Callable[[], bool] | None = None
    """Asked once there is a connection for it, which may take seconds, and before each repeat."""


class Outcome(NamedTuple):
    status: int
    """0 if there was no reply, and then `fault` says why."""
    retry_after: int = 0
    fault: str = ""
    is_outdated: bool = False
    """Whether the token or the cluster's CA may have rotated."""


class Transport:
    """Kept-alive connections under one set of credentials. Any thread may send."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._idle: list[pycurl.Curl] = []
        self._idle_groups: list[pycurl.CurlMulti] = []
        self._idle_members: list[pycurl.Curl] = []
        url = urlsplit(credentials.server)
        name = credentials.tls_server_name
        self._base = (url._replace(netloc=name) if name else url).geturl()
        self._headers = [f"Host: {url.netloc}", "Expect:", *credentials.headers]
        system = ssl.get_default_verify_paths()
        self._options = {
            pycurl.USERAGENT: FIELD_MANAGER,
            pycurl.CONNECT_TO: [f"::{url.netloc}"] if name else None,
            pycurl.CONNECTTIMEOUT: _CONNECT_SECONDS,
            pycurl.NOSIGNAL: True,
            pycurl.UPLOAD_BUFFERSIZE: 16384,  # The least. Each request of a wave has its own.
            pycurl.CAINFO: system.cafile,
            pycurl.CAPATH: None if credentials.ca else system.capath,
            pycurl.CAINFO_BLOB: credentials.ca,
            pycurl.SSLCERT_BLOB: credentials.certificate,
            pycurl.SSLKEY_BLOB: credentials.key,
            pycurl.SSL_VERIFYPEER: credentials.verifies,
            pycurl.SSL_VERIFYHOST: _CHECKS_THE_NAME if credentials.verifies else 0,
            # Only the kubeconfig's proxy, which resolves names as it does for kubectl.
            pycurl.PROXY: (credentials.proxy or "").replace("socks5://", "socks5h://"),
            pycurl.NOPROXY: "",
            pycurl.PROXY_CAINFO_BLOB: credentials.ca,
            pycurl.PROXY_CAPATH: system.capath,
        }

    def close(self) -> None:
        """Drop idle connections."""
        self._idle.clear()
        self._idle_groups.clear()

    def send(self, request: Request) -> Outcome:
        curl = _spare(self._idle) or self._new(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
        try:
            self._aimed(curl, request).perform()
        except pycurl.error as error:
            return self._unanswered(*error.args)
        outcome = _answered(curl)
        self._idle.append(curl)
        return outcome

    def send_all(self, requests: Sequence[Request], turn: Turn) -> Iterator[tuple[int, Outcome]]:
        """Together, on one connection under HTTP/2. Yields each one's place as it ends.

        Under HTTP/1.1 the rest may wait for the first reply, but no longer than for a connection.
        """
        multi = _spare(self._idle_groups) or pycurl.CurlMulti()
        curls = [_spare(self._idle_members) or self._new(pycurl.PIPEWAIT, True) for _ in requests]
        with turn():
            places = {self._aimed(curls[at], request): at for at, request in enumerate(requests)}
            for curl in places:
                multi.add_handle(curl)
        pause = _FIRST_PAUSE
        is_sound = True
        while places:
            with turn():
                ended = self._advance(multi)
            for curl, outcome in ended:
                is_sound = is_sound and not outcome.fault
                yield places.pop(curl), outcome
            # Waking for each reply would cost more than reading it.
            if places:
                pause = min(2 * pause, _LONGEST_PAUSE)
                time.sleep(pause)
        if is_sound:
            self._idle_groups.append(multi)
            self._idle_members += curls

    def _advance(self, multi: pycurl.CurlMulti) -> list[tuple[pycurl.Curl, Outcome]]:
        """Send and read what can be without waiting, and take out the requests that have ended."""
        multi.perform()
        _, answered, failed = multi.info_read()
        ended = [(curl, _answered(curl)) for curl in answered]
        ended += ((curl, self._unanswered(code, reason)) for curl, code, reason in failed)
        for curl, _ in ended:
            multi.remove_handle(curl)
        return ended

    def _new(self, option: int, value: int) -> pycurl.Curl:
        curl = pycurl.Curl()
        for each in (*self._options.items(), (option, value)):
            curl.setopt(*each)
        return curl

    def _aimed(self, curl: pycurl.Curl, request: Request) -> pycurl.Curl:
        curl.setopt(pycurl.URL, self._base + request.target)
        curl.setopt(pycurl.POSTFIELDS, request.body)
        curl.setopt(pycurl.CUSTOMREQUEST, request.method)
        curl.setopt(pycurl.HTTPHEADER, [*self._headers, f"Content-Type: {request.content_type}"])
        curl.setopt(pycurl.TIMEOUT_MS, 0 if request.is_stream else int(1000 * request.timeout))
        curl.setopt(pycurl.LOW_SPEED_LIMIT, request.is_stream)
        curl.setopt(pycurl.LOW_SPEED_TIME, math.ceil(request.timeout))
        curl.setopt(pycurl.WRITEFUNCTION, request.on_body)
        curl.setopt(pycurl.HEADERFUNCTION, request.on_header)
        curl.setopt(pycurl.PREREQFUNCTION, partial(_last_check, request.may_send))
        return curl

    def _unanswered(self, code: int, reason: str) -> Outcome:
        if code == pycurl.E_ABORTED_BY_CALLBACK:
            return Outcome(0, fault="the write was called off before it was sent")
        self.close()  # Whatever broke this connection has probably broken those too.
        fault = f"no reply from the API server at {self.credentials.server}: {reason}"
        return Outcome(0, fault=fault, is_outdated=code == pycurl.E_PEER_FAILED_VERIFICATION)


def _last_check(may_send: Callable[[], bool] | None, *_addresses: object) -> int:
    return pycurl.PREREQFUNC_OK if may_send is None or may_send() else pycurl.PREREQFUNC_ABORT


def _spare(idle: list[T]) -> T | None:
    try:
        return idle.pop()
    except IndexError:
        return None


def _answered(curl: pycurl.Curl) -> Outcome:
    status = curl.getinfo(pycurl.RESPONSE_CODE)
    is_outdated = status == HTTPStatus.UNAUTHORIZED
    return Outcome(status, curl.getinfo(pycurl.RETRY_AFTER), is_outdated=is_outdated)
