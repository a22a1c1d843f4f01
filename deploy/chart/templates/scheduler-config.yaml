{{- if and .Values.scheduler.enabled (not .Values.scorer.existingConfigMap) -}}
{{- $config := set (.Files.Get "scorer-defaults.yaml" | fromYaml) "prometheusURL" .Values.prometheusURL }}
{{- range $key, $value := .Values.scorer.config }}
{{- $_ := set $config $key $value }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" (list . "scorer") | nindent 2 }}
data:
  config.yaml: | {{- toYaml $config | nindent 4 }}
{{- end }}
{{- if and .Values.scheduler.enabled (eq .Values.scheduler.engine "kube-scheduler") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" (list . "scheduler") | nindent 2 }}
data:
  config.yaml: | {{- include "berth.kubeSchedulerConfig" . | nindent 4 }}
{{- end }}
