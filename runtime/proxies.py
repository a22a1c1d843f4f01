"""The environment's proxy for a URL."""

import ipaddress
from urllib.parse import urlsplit
from urllib.request import getproxies


def proxy_for(url: str) -> str:
    """Empty for none. As in Go, loopback is always reached directly."""
    host = urlsplit(url).hostname or ""
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host.rstrip(".").rpartition(".")[2] == "localhost"
    if is_loopback or not getproxies():
        return ""
    # It takes 4 MB, and few servers have a proxy. Unlike urllib, it reads CIDRs in NO_PROXY.
    from requests.utils import get_environ_proxies, select_proxy

    return select_proxy(url, get_environ_proxies(url)) or ""
