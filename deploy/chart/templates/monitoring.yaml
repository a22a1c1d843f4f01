{{- $monitoring := .Values.monitoring }}
{{- $metadata := include "berth.metadata" (list . "monitoring") | fromYaml }}
{{- $_ := set $metadata "labels" (merge $metadata.labels $monitoring.labels) }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  endpoints:
    - port: http
    # Otherwise the namespace of `berth_scheduler_budget_used` would give way to Berth's own.
    - {port: scheduler, honorLabels: true}
    # The certificate names the Service, and Prometheus scrapes pods. No credential is sent.
    - {port: https, scheme: https, tlsConfig: {insecureSkipVerify: true}}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $index, $panel := (.Files.Get "panels.yaml" | fromYaml).panels }}
{{- $panels = append $panels (dict
  "id" (add1 $index) "type" "timeseries" "title" $panel.title "datasource" $source
  "gridPos" (dict "w" 8 "h" 8 "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3)))
  "fieldConfig" (dict "defaults" (dict "unit" $panel.unit))
  "targets" (list (dict "refId" "A" "expr" $panel.expr "legendFormat" "__auto"))) }}
{{- end }}
{{- $variables := dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus")) }}
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  berth.json: {{ dict "uid" "berth" "title" "Berth" "schemaVersion" 39 "templating" $variables "panels" $panels | toJson | quote }}
{{- end }}
