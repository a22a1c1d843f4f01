{{- $component := list . "webhook" }}
{{- $source := .Values.certificates.source -}}
{{ include "berth.account" $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $component | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ quote .Release.Name }}]
    verbs: [get, list, watch{{ if ne $source "certManager" }}, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "berth.metadata" $component | nindent 2 }}
{{- if eq $source "selfManaged" }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "berth.tlsSecret" . }}]
    verbs: [get, list, watch, update]
{{- end }}
