"""HTTP to the API server, by libcurl. Through urllib3 a placement takes 1.8 times the CPU."""

import math
import ssl
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

import pycurl

from kube.credentials import Credentials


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


class Transport:
    """Kept-alive connections under one set of credentials. Any thread may send."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.idle: list[pycurl.Curl] = []
        url, name = urlsplit(credentials.server), credentials.tls_server_name
        self._base = (url._replace(netloc=name) if name else url).geturl()
        self._headers = [f"Host: {url.netloc}", "Expect:", *credentials.headers]
        system = ssl.get_default_verify_paths()
        self._options = {
            pycurl.USERAGENT: "berth",
            pycurl.CONNECT_TO: [f"::{url.netloc}"] if name else None,
            pycurl.CONNECTTIMEOUT: 5,
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.NOSIGNAL: True,
            pycurl.CAINFO: system.cafile,
            pycurl.CAPATH: None if credentials.ca else system.capath,
            pycurl.CAINFO_BLOB: credentials.ca,
            pycurl.SSLCERT_BLOB: credentials.certificate,
            pycurl.SSLKEY_BLOB: credentials.key,
            pycurl.SSL_VERIFYPEER: credentials.verifies,
            pycurl.SSL_VERIFYHOST: 2 * credentials.verifies,
            # Only the kubeconfig's proxy, which resolves names as it does for kubectl.
            pycurl.PROXY: (credentials.proxy or "").replace("socks5://", "socks5h://"),
            pycurl.NOPROXY: "",
            pycurl.PROXY_CAINFO_BLOB: credentials.ca,
            pycurl.PROXY_CAPATH: system.capath,
        }

    def send(self, request: Request) -> tuple[int, int]:
        """Returns the status, and the seconds of Retry-After."""
        try:
            curl = self.idle.pop()
        except IndexError:
            curl = pycurl.Curl()
            for option, value in self._options.items():
                curl.setopt(option, value)
        curl.setopt(pycurl.URL, self._base + request.target)
        curl.setopt(pycurl.POSTFIELDS, request.body)
        curl.setopt(pycurl.CUSTOMREQUEST, request.method)
        curl.setopt(pycurl.HTTPHEADER, [*self._headers, f"Content-Type: {request.content_type}"])
        curl.setopt(pycurl.TIMEOUT_MS, 0 if request.is_stream else int(1000 * request.timeout))
        curl.setopt(pycurl.LOW_SPEED_LIMIT, request.is_stream)
        curl.setopt(pycurl.LOW_SPEED_TIME, math.ceil(request.timeout))
        curl.setopt(pycurl.WRITEFUNCTION, request.on_body)
        curl.setopt(pycurl.HEADERFUNCTION, request.on_header)
        try:
            curl.perform()
        except pycurl.error:
            self.idle.clear()  # Whatever broke this connection has probably broken those too.
            raise
        outcome = curl.getinfo(pycurl.RESPONSE_CODE), curl.getinfo(pycurl.RETRY_AFTER)
        self.idle.append(curl)
        return outcome
