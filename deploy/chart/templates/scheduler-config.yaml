{{- if and .Values.scheduler.enabled (not .Values.scorer.existingConfigMap) -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" (list . "scorer") | nindent 2 }}
data:
  config.yaml: | {{- include "berth.scorerConfig" . | nindent 4 }}
{{- end }}
{{- if and .Values.scheduler.enabled (eq .Values.scheduler.engine "kube-scheduler") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" (list . "scheduler") | nindent 2 }}
data:
  config.yaml: | {{- include "berth.kubeSchedulerConfig" . | nindent 4 }}
{{- end }}
