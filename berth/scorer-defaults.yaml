# For node-exporter as kube-prometheus-stack scrapes it: every 30 s, with instance=<address>:9100.
metrics:
  cpu:
    # Unlike rate, irate does not read low while a new node's series is younger than the range.
    query: 100 * (1 - avg by (instance) (irate(node_cpu_seconds_total{mode="idle"}[2m])))
    ideal: 0
    worst: 100
    weight: 1
    limit: false
    onOutage: schedule
    impact: {perNodeShare: {cpu: 100}, window: 4m}
  memory:
    query: 100 * (1 - min by (instance) (node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes))
    ideal: 0
    worst: 100
    weight: 1
    limit: false
    onOutage: schedule
    impact: {perNodeShare: {memory: 100}, window: 2m}
