"""HTTP to Prometheus, with the config's credentials. No error here holds one.

It goes by libcurl, whose timeout is for the whole exchange and not for each read.
"""

import base64
import os
import threading
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import certifi
import pycurl

from runtime.errors import InputError
from runtime.files import read_text
from runtime.proxies import proxy_for
from scoring.config.connection import without_credentials
from scoring.config.schema import Args
from scoring.metrics.results import QueryError

MAX_REPLY_BYTES = 64 * 2**20
# Shorter values would match ordinary words.
_SHORTEST_SECRET = 4
# RFC 3986's delimiters, and the sign of what is escaped already.
_KEPT_IN_A_URL = "!#$%&'()*+,/:;=?@[]"


class Reply(NamedTuple):
    status: int
    body: bytes


class Endpoint:
    """Any thread may send. Each keeps a connection of its own."""

    def __init__(self, args: Args) -> None:
        self.url = without_credentials(args.prometheus_url).rstrip("/")
        self._full_url = urlsplit(args.prometheus_url)
        self._settings = args.prometheus
        self._proxy = proxy_for(self.url)
        self.where = self.url
        """For messages."""
        if self._proxy:
            self.where += f" (through the proxy {without_credentials(self._proxy)})"
        self._per_thread = threading.local()

    def send(self, method: Literal["GET", "POST"], route: str, form: str) -> Reply:
        if not hasattr(self._per_thread, "curl"):
            self._per_thread.curl = pycurl.Curl()
        curl: pycurl.Curl = self._per_thread.curl
        try:
            self._per_thread.headers = self._headers()
            curl.reset()
            for option, value in self._options(method, route, form).items():
                curl.setopt(option, value)
            body = curl.perform_rb()
        except InputError as error:
            raise QueryError(f"cannot query {self.where}: {error}") from None
        except pycurl.error as error:
            del self._per_thread.curl  # It remembers the CA, which may have been rotated.
            explained = self._explained(int(error.args[0]), str(error.args[-1]), curl)
            raise QueryError(explained) from None
        return Reply(status=curl.getinfo(pycurl.RESPONSE_CODE), body=body)

    def redacted(self, text: str) -> str:
        """Of what this thread last sent, since the files may have rotated meanwhile."""
        for value in filter(None, self._per_thread.headers.values()):
            secret = value.split()[-1]
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text

    def _options(self, method: str, route: str, form: str) -> dict[int, Any]:
        query = "&".join(filter(None, [self._full_url.query, form if method == "GET" else ""]))
        url = f"{self.url}/api/v1/{route}?{query}".rstrip("?")
        headers = self._per_thread.headers.items()
        trusted = self._settings.ca_file or _default_ca()
        options = {
            pycurl.URL: quote(url, safe=_KEPT_IN_A_URL),
            pycurl.HTTPHEADER: [f"{name}: {value}".encode() for name, value in headers],
            pycurl.CAPATH if Path(trusted).is_dir() else pycurl.CAINFO: trusted,
            pycurl.PROXY: self._proxy,
            pycurl.NOPROXY: "",
            pycurl.USERAGENT: "berth",
            pycurl.ACCEPT_ENCODING: "gzip",
            pycurl.MAXFILESIZE: MAX_REPLY_BYTES,
            pycurl.TIMEOUT_MS: int(1000 * self._settings.timeout),
            pycurl.NOSIGNAL: True,
        }
        if method == "POST":
            options[pycurl.POSTFIELDS] = form
        return options

    def _explained(self, code: int, detail: str, curl: pycurl.Curl) -> str:
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return f"{self.where} did not answer within {self._settings.timeout:g}s"
        if code == pycurl.E_FILESIZE_EXCEEDED:
            return f"the result is over {MAX_REPLY_BYTES >> 20} MiB; aggregate it by node"
        if code == pycurl.E_PEER_FAILED_VERIFICATION:
            detail = f"certificate verify failed: {detail}"
        elif code == pycurl.E_COULDNT_CONNECT:  # Its own words hold a time, so each would be news.
            detail = os.strerror(curl.getinfo(pycurl.OS_ERRNO))
        return f"cannot query {self.where}: {self.redacted(detail)}"

    def _headers(self) -> dict[str, str]:
        """Files are read on every call, since their contents rotate."""
        settings = self._settings
        url = self._full_url
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        if settings.bearer_token_file:
            headers["Authorization"] = f"Bearer {_read_secret(settings.bearer_token_file)}"
        elif auth := settings.basic_auth:
            inline = auth.password.get_secret_value() if auth.password else ""
            password = _read_secret(auth.password_file) if auth.password_file else inline
            headers["Authorization"] = _basic(auth.username, password)
        elif url.username:
            headers["Authorization"] = _basic(unquote(url.username), unquote(url.password or ""))
        return headers


def _read_secret(path: str) -> str:
    secret = read_text(Path(path)).strip()
    if not secret or not secret.isprintable():
        raise InputError(f"{path} must hold one line of text")
    return secret


def _basic(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


def _default_ca() -> str:
    """Where requests would look."""
    names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    return next(filter(None, map(os.environ.get, names)), certifi.where())
