{{- define "berth.registrationMetadata" -}}
name: {{ quote .Release.Name }}
labels: {{- include "berth.labels" (list . "webhook") | nindent 2 }}
annotations:
  # AKS would edit each namespaceSelector, and Helm 4 would then fail to upgrade. Nothing else reads this.
  admissions.enforcer/disabled: "true"
{{- if eq .Values.certificates.source "certManager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ .Release.Name }}-webhook
{{- end }}
{{- end }}

{{/* What every webhook entry shares. Takes a dict of root, mode and route. */}}
{{- define "berth.hook" -}}
{{- $webhook := .root.Values.webhook -}}
clientConfig:
  service:
    name: {{ .root.Release.Name }}-webhook
    namespace: {{ quote .root.Release.Namespace }}
    port: {{ $webhook.servicePort }}
    path: /{{ .route }}
namespaceSelector:
  matchLabels: {berth.dev/injection: {{ .mode }}}
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" .root.Release.Namespace) $webhook.excludedNamespaces | uniq | toJson }}
failurePolicy: {{ ternary $webhook.failurePolicy "Ignore" (eq .mode "enabled") }}
timeoutSeconds: {{ $webhook.timeoutSeconds }}
sideEffects: None
admissionReviewVersions: [v1]
{{- end }}

{{/* CEL: a creation, or an update of what admission reads. Takes the path to the pod. */}}
{{- define "berth.changesPlacement" -}}
{{- $new := printf "object%s" . }}
{{- $old := printf "oldObject%s" . -}}
request.operation == 'CREATE'
{{- range list "tolerations" "affinity" "nodeSelector" "nodeName" }}
|| {{ $new }}.spec.?{{ . }} != {{ $old }}.spec.?{{ . }}
{{- end }}
{{- range list $new $old }}
|| {{ . }}.?metadata.annotations.orValue({}).exists(key,
     key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
     && {{ $new }}.?metadata.annotations[?key] != {{ $old }}.?metadata.annotations[?key])
{{- end }}
{{- end }}
