{{- if and .Values.scheduler.enabled (not .Values.scorer.existingConfigMap) -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" (list . "scorer") | nindent 2 }}
data:
  config.yaml: | {{- include "berth.scorerConfig" . | nindent 4 }}
{{- end }}
