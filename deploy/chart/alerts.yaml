groups:
  - name: berth
    rules:
      - alert: BerthCertificateExpiring
        expr: min(berth_webhook_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The webhook's certificate expires within 14 days."}
      - alert: BerthWebhookFailing
        expr: sum(rate(berth_webhook_reviews_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "The webhook cannot answer some reviews."}
      - alert: BerthMetricsStale
        expr: max by (metric) (berth_scorer_data_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The scorer has no fresh values of {{ $labels.metric }}."}
      - alert: BerthMeterFault
        # A quiet meter can stand still for a while, and Berth only waits for it.
        expr: max by (metric, kind) (berth_scorer_meter_faults{kind!="stuck"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A meter of {{ $labels.metric }} is {{ $labels.kind }}. berth status names it."}
      - alert: BerthMeterStuck
        expr: max by (metric) (berth_scorer_meter_faults{kind="stuck"}) > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "A meter of {{ $labels.metric }} has stood still for an hour. berth status names it."}
      - alert: BerthConfigRejected
        expr: min(berth_scorer_config_current) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The scorer's config has mistakes, and it will not restart with them."}
      - alert: BerthBreakerOpen
        expr: max(berth_scorer_breaker_open) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A budget has no room left, at one site or more."}
      - alert: BerthBudgetExceeded
        # A budget that holds only selected pods, as for clean power, opens no breaker.
        expr: >-
          max by (budget, site) (berth_scorer_budget_measured - berth_scorer_budget_tolerance) > 0
          and on () max(berth_scorer_breaker_open) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Budget {{ $labels.budget }} {{ $labels.site }} is above its tolerance."}
      - alert: BerthBudgetUnknown
        # Only NaN differs from itself.
        expr: >-
          count by (budget, site) (berth_scorer_budget_measured != berth_scorer_budget_measured
          or berth_scorer_budget_tolerance != berth_scorer_budget_tolerance)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Budget {{ $labels.budget }} {{ $labels.site }} has no value or no tolerance."}
      - alert: BerthBudgetHoldsPods
        expr: max by (budget, site) (berth_scheduler_budget_waiting_pods) > 0
        for: 15m
        labels: {severity: info}
        annotations: {summary: "Pods have been waiting for budget {{ $labels.budget }} {{ $labels.site }}."}
      - alert: BerthBreachLasting
        expr: max by (metric, place) (berth_scheduler_breach_seconds) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.metric }} {{ $labels.place }} stays past its limit. berth status says what is spared."}
      - alert: BerthWatchFailing
        expr: min(berth_scheduler_watches_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A scheduler cannot watch something that it needs, and binds nothing."}
      - alert: BerthPodsWaiting
        expr: sum by (reason) (berth_scheduler_pending_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Pods have been waiting with reason {{ $labels.reason }}."}
