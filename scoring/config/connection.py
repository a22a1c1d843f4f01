"""The config's keys for reaching Prometheus."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from runtime.configfile import Section
from runtime.errors import quote
from scoring.config.fields import HeaderName, HoldsSecrets, Interval, Secret, Text


class BasicAuth(Section):
    username: Text
    password: Secret | None = None
    password_file: Text | None = None

    @model_validator(mode="after")
    def _has_one_password(self) -> Self:
        if (self.password is None) == (self.password_file is None):
            raise ValueError("give exactly one of password and passwordFile")
        return self


class Connection(Section):
    timeout: Interval = 10.0
    accept_warnings: list[str] = Field(default_factory=list)
    ca_file: Text | None = None
    bearer_token_file: Text | None = None
    basic_auth: Annotated[BasicAuth | None, HoldsSecrets] = None
    headers: Annotated[dict[HeaderName, Secret], HoldsSecrets] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.bearer_token_file and self.basic_auth:
            raise ValueError("bearerTokenFile and basicAuth are both set; keep one")
        return self


def checked_url(url: str) -> str:
    # In a malformed URL, anything before an @ may be a password.
    shown = without_credentials(re.sub(r"(?s)(?<=://).*@", "", url))
    if "://" not in url:
        raise ValueError(f"{quote(shown)} has no scheme; write {quote(f'http://{shown}')}")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", url):
        raise ValueError(f"{quote(shown)} is not a URL; write one like http://prometheus:9090")
    return url


def without_credentials(url: str) -> str:
    return re.sub(r"^([a-zA-Z]+://)?[^/?#]*@", r"\1", url).partition("?")[0]
