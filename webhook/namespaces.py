"""Namespaces' modes and defaults, from a watched cache with a live read behind it."""

from dataclasses import replace

from kube.client import ApiError, Client
from kube.objects import Json, is_subdomain
from kube.watch import Watch
from runtime.errors import InputError, quote
from webhook.rules.model import ENABLED, INJECTION_LABEL, Namespace

_PATH = "/api/v1/namespaces"
# Well inside the API server's wait for a webhook.
_LIVE_READ_SECONDS = 2.0


class NamespaceUnavailableError(Exception):
    """The namespace could not be read, and its defaults must not be guessed."""


class Namespaces:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._enabled: dict[str, Namespace] = {}
        query = {"labelSelector": f"{INJECTION_LABEL}={ENABLED}"}
        self.watch = Watch(client, _PATH, _trimmed, self._store, query)

    def cached(self, name: str) -> Namespace | None:
        """Only `enabled` is believed: any other label may have become that a moment ago."""
        return self._enabled.get(name) if self.watch.is_current else None

    def read_live(self, name: str) -> Namespace:
        if not is_subdomain(name):
            raise InputError(f"{quote(name)} is not a namespace's name. Send a valid one.")
        try:
            return _trimmed(self._client.get(f"{_PATH}/{name}", timeout=_LIVE_READ_SECONDS))
        except ApiError as error:
            raise NamespaceUnavailableError(
                f"Berth cannot read namespace {quote(name)} for its defaults: {error}"
            ) from error

    def _store(self, name: str, namespace: Namespace | None) -> None:
        if namespace is None:
            self._enabled.pop(name, None)
        else:
            self._enabled[name] = namespace


def _trimmed(obj: Json) -> Namespace:
    namespace = Namespace.parse(obj)
    annotations = dict(namespace.annotations)
    annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return replace(namespace, annotations=annotations)
