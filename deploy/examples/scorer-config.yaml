# For `berth scorer --config` and `berth check --config`. The node metrics are node-exporter's.
prometheusURL: http://127.0.0.1:9090
scrapeInterval: 15s

metrics:
  cpu:
    # Unlike rate, irate does not read low while a new node's series is younger than the range.
    query: 100 * (1 - avg by (instance) (irate(node_cpu_seconds_total{mode="idle"}[2m])))
    ideal: 0
    worst: 90
    weight: 1
    impact:
      perNodeShare: {cpu: 100}
      window: 4m
  temperature:
    query: node_thermal_zone_temp
    ideal: 30
    worst: 80
    weight: 2

# Nodes labelled happyedge.io/group=fanless get a lower limit.
groups:
  fanless:
    temperature:
      query: node_thermal_zone_temp
      ideal: 30
      worst: 65
      weight: 4

clusterMetrics:
  power:
    query: sum(node_hwmon_power_average_watt)
    tolerance: 500
    impact:
      perRequest: {cpu: 7}
