{{- $certificates := .Values.certificates }}
{{- if eq $certificates.source "selfManaged" -}}
# The webhook fills this in. It exists already because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata: {{- include "berth.metadata" (list . "webhook-tls") | nindent 2 }}
type: Opaque
{{- else if eq $certificates.source "certManager" -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "berth.metadata" (list . "webhook") | nindent 2 }}
spec:
  secretName: {{ include "berth.tlsSecret" . }}
  dnsNames: [{{ .Release.Name }}-webhook.{{ .Release.Namespace }}.svc]
  duration: {{ $certificates.lifetime }}
  issuerRef: {{ toJson ($certificates.issuerRef | default (dict "name" (printf "%s-ca" .Release.Name))) }}
{{- if not $certificates.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "berth.metadata" (list . "self-signed") | nindent 2 }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "berth.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ .Release.Name }}-ca
  secretName: {{ .Release.Name }}-ca
  duration: {{ $certificates.caLifetime }}
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: {{ .Release.Name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "berth.metadata" (list . "ca") | nindent 2 }}
spec: {ca: {secretName: {{ .Release.Name }}-ca}}
{{- end }}
{{- end }}
