"""The scheduler's own Prometheus metrics."""

from prometheus_client import Counter, Gauge

ATTEMPTS = Counter("berth_scheduler_attempts", "Tries to place a pod.", ["result"])
BINDS = Counter("berth_scheduler_binds", "Pods bound.")
PENDING = Gauge("berth_scheduler_pending_pods", "Pods that wait, by reason.", ["reason"])
LEADER = Gauge("berth_scheduler_leader", "1 while this replica is the one that binds.")
SCORER_UP = Gauge("berth_scheduler_scorer_up", "1 if the leader's last call to the scorer worked.")
WATCHES_UP = Gauge("berth_scheduler_watches_up", "0 while a watch keeps failing.")
VICTIMS = Counter("berth_scheduler_preemption_victims", "Pods deleted to make room for others.")
