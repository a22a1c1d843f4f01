"""The simulated machines, and the config that Berth is given for them.

Each site has a feed whose supply moves, and whose impact Berth must learn. All the sites share a
room, with a fixed tolerance and a written impact.
"""

from berth.sandbox import objects
from kube.objects import Json

SITE_LABEL = "site"
SITES = ("east", "north", "west")
SITE_OF = {f"{site}-{number}": site for site in SITES for number in (1, 2, 3)}
"""By node."""
ROOM = "room"

IDLE_WATTS = 60.0
WATTS_PER_CORE = 10.0
# Far more than a feed can power, so that no pod is preempted for room on a node.
_CORES_OF_A_NODE = "32"

# A site idles at 180 W. Even its lowest supply carries the pods that may never be evicted.
LOWEST_SUPPLY = 260.0
FULL_SUPPLY = 600.0
# Less than three full feeds, so that it is sometimes the room that holds pods.
ROOM_WATTS = 1400.0

# Berth's times are a tenth of its defaults or less, so that a run holds many cycles.
SCRAPE_SECONDS = 1
POLL_SECONDS = 1
WINDOW_SECONDS = 6
WARM_UP_SECONDS = 20
MAX_AGE_SECONDS = 6
BREACH_FOR_SECONDS = 4
LEASE_SECONDS = 6
_EVICTIONS_PER_MINUTE = 100


def nodes() -> list[Json]:
    return [
        objects.node(name, {SITE_LABEL: site}, allocatable={"cpu": _CORES_OF_A_NODE})
        for name, site in SITE_OF.items()
    ]


def nodes_at(site: str) -> list[str]:
    return [node for node in SITE_OF if SITE_OF[node] == site]


def scorer_config(prometheus_url: str) -> Json:
    feed = {
        "query": "sum by (site) (node_power_watts)",
        "toleranceQuery": "supply_watts",
        "topologyKey": SITE_LABEL,
    }
    room = {
        "query": "sum(node_power_watts)",
        "tolerance": ROOM_WATTS,
        "impact": {"perRequest": {"cpu": WATTS_PER_CORE}},
    }
    return {
        "prometheusURL": prometheus_url,
        "scrapeInterval": f"{POLL_SECONDS}s",
        "maxAge": f"{MAX_AGE_SECONDS}s",
        "onBreach": "evict",
        "breachFor": f"{BREACH_FOR_SECONDS}s",
        "evictionsPerMinute": _EVICTIONS_PER_MINUTE,
        "inFlight": {
            "window": f"{WINDOW_SECONDS}s",
            "warmUp": f"{WARM_UP_SECONDS}s",
            "usage": {"cpu": "node_busy_cores"},
        },
        "podUsage": "pod_busy_cores",
        "clusterMetrics": {"feed": feed, ROOM: room},
    }
