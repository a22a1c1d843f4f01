{{- $policy := .Values.scorer.networkPolicy | default dict }}
{{- if and .Values.scheduler.enabled $policy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "berth.metadata" (list . "scorer") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "berth.labels" (list . "scheduler") | nindent 6 }}
  policyTypes: [Ingress]
  {{- with $policy.from }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
