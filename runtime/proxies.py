"""The environment's proxy for a URL."""

import ipaddress
from urllib.parse import urlsplit

import requests


def proxy_for(url: str) -> str:
    """Empty for none. As in Go, loopback is always reached directly."""
    host = urlsplit(url).hostname or ""
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host.rstrip(".").rpartition(".")[2] == "localhost"
    proxies = {} if is_loopback else requests.utils.get_environ_proxies(url)
    return requests.utils.select_proxy(url, proxies) or ""
