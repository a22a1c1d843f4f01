# The Grafana dashboard's panels, three to a row.
panels:
  - title: Reviews
    unit: reqps
    expr: sum by (outcome) (rate(berth_webhook_reviews_total[5m]))
  - title: Review time, 99th percentile
    unit: s
    expr: histogram_quantile(0.99, sum by (le, route) (rate(berth_webhook_review_seconds_bucket[5m])))
  - title: Certificate's time left
    unit: s
    expr: min(berth_webhook_certificate_expiry_timestamp_seconds) - time()
  - title: Pods bound
    unit: ops
    expr: sum(rate(berth_scheduler_binds_total[5m]))
  - title: Pods waiting
    unit: none
    expr: sum by (reason) (berth_scheduler_pending_pods)
  - title: Leaders
    unit: none
    expr: sum(berth_scheduler_leader)
  - title: Nodes refused
    unit: none
    expr: max(berth_scorer_refused_nodes)
  - title: Breaker open
    unit: bool
    expr: max(berth_scorer_breaker_open)
  - title: Age of the data
    unit: s
    expr: max by (metric) (berth_scorer_data_age_seconds)
  - title: Budgets, measured as a share of the tolerance
    unit: percentunit
    expr: max by (budget, site) (berth_scorer_budget_measured / berth_scorer_budget_tolerance)
  - title: Budgets, headroom
    unit: none
    expr: min by (budget, site) (berth_scorer_budget_headroom)
  - title: Budgets, tolerance
    unit: none
    expr: max by (budget, site) (berth_scorer_budget_tolerance)
  - title: Budgets, measured
    unit: none
    expr: max by (budget, site) (berth_scorer_budget_measured)
  - title: Budgets, in flight
    unit: none
    expr: max by (budget, site) (berth_scorer_budget_in_flight)
  - title: Budgets, reserved
    unit: none
    expr: max by (budget, site) (berth_scorer_budget_reserved)
  - title: Budgets, held back
    unit: none
    expr: max by (budget, site) (berth_scorer_budget_holdback)
  - title: Use by namespace
    unit: none
    expr: sum by (budget, namespace) (berth_scheduler_budget_used)
  - title: Pods waiting for a budget
    unit: none
    expr: max by (budget, site) (berth_scheduler_budget_waiting_pods)
  - title: Breaches
    unit: s
    expr: max by (metric, place) (berth_scheduler_breach_seconds)
  - title: Evictions
    unit: ops
    expr: sum by (metric, result) (rate(berth_scheduler_evictions_total[5m]))
  - title: Pods throttled
    unit: none
    expr: sum(berth_scheduler_throttled_pods)
  - title: Resizes
    unit: ops
    expr: sum by (direction, result) (rate(berth_scheduler_resizes_total[5m]))
