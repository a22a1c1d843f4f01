"""Reaching the scorer: at a URL, or through the API server's proxy to its Service."""

from collections.abc import Callable
from http import HTTPStatus

import requests

from kube.client import ApiError, Client
from kube.objects import Json
from runtime.errors import InputError
from runtime.proxies import proxy_for

SERVICE_LABELS = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "scorer"}
_TIMEOUT_SECONDS = 30
_LONGEST_QUOTE = 200

Ask = Callable[[str, Json], Json]
"""Posts a question to a route."""


class NotAllowedError(InputError):
    """The user lacks the rights to reach the scorer."""


def find_scorer(client: Client, url: str | None) -> Ask:
    return _at_url(url) if url else _through_api_server(client)


def _at_url(url: str) -> Ask:
    proxies = dict.fromkeys(("http", "https", "all"), proxy_for(url))

    def ask(route: str, question: Json) -> Json:
        try:
            reply = requests.post(
                url + route, json=question, timeout=_TIMEOUT_SECONDS, proxies=proxies
            )
            answer: Json = reply.json()
        except requests.RequestException as error:
            raise InputError(f"No scorer answers at {url}. Check --scorer-url.") from error
        if not reply.ok or not (isinstance(answer, dict) and {"nodes", "budgets"} & answer.keys()):
            text = reply.text[:_LONGEST_QUOTE]
            raise InputError(f"{url} answered HTTP {reply.status_code}: {text}")
        return answer

    return ask


def _through_api_server(client: Client) -> Ask:
    remedy = "Port-forward to the scorer, and pass --scorer-url."
    selector = ",".join(f"{key}={value}" for key, value in SERVICE_LABELS.items())
    try:
        services = list(client.items("/api/v1/services", {"labelSelector": selector}))
    except ApiError as error:
        raise _kind_of(error)(f"Cannot look for the scorer's Service: {error}. {remedy}") from error
    if len(services) != 1:
        raise InputError(f"{len(services)} Services are labelled {selector}, not one. {remedy}")
    metadata = services[0]["metadata"]
    port = services[0]["spec"]["ports"][0]
    service = f"{metadata['name']}:{port.get('name') or port['port']}"
    path = f"/api/v1/namespaces/{metadata['namespace']}/services/{service}/proxy"

    def ask(route: str, question: Json) -> Json:
        try:
            return client.post(path + route, question)
        except ApiError as error:
            raise _kind_of(error)(
                f"The scorer's Service does not answer: {error}. {remedy}"
            ) from error

    return ask


def _kind_of(error: ApiError) -> type[InputError]:
    return NotAllowedError if error.status == HTTPStatus.FORBIDDEN else InputError
