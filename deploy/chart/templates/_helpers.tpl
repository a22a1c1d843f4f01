{{/* Helpers that take (list $ "component"). */}}

{{- define "berth.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "berth.clusterMetadata" -}}
name: {{ include "berth.name" . }}
labels: {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{- define "berth.metadata" -}}
{{ include "berth.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* A service account, bound to the ClusterRole and the Role of the same name. */}}
{{- define "berth.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "berth.metadata" . | nindent 2 }}
{{- with (get (first .).Values (last .)).serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
{{- end }}
{{- $component := . }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- include (ternary "berth.metadata" "berth.clusterMetadata" (eq $kind "Role")) $component | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ include "berth.name" $component }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "berth.name" $component }}, namespace: {{ (first $component).Release.Namespace | quote }}}
{{- end }}
{{- end }}

{{- define "berth.podSpec" -}}
{{- $root := first . }}
{{- $values := ternary $root.Values.webhook $root.Values.scheduler (eq (last .) "webhook") -}}
serviceAccountName: {{ include "berth.name" . }}
{{- with $root.Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- /* OpenShift gives each namespace its own user IDs, and admits no other. */}}
{{- if not ($root.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- $security = merge $security (dict "runAsUser" 65532 "runAsGroup" 65532) }}
{{- end }}
securityContext: {{- include "berth.overlaid" (list $security $values.podSecurityContext) | nindent 2 }}
{{- with $values.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "berth.labels" . | nindent 8 }}
    matchLabelKeys: [pod-template-hash]
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes a dict of root, name and resources. */}}
{{- define "berth.program" -}}
{{- $image := .root.Values.image -}}
name: {{ .name }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{- toYaml .resources | nindent 2 }}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- $values := ternary .root.Values.webhook .root.Values.scheduler (eq .name "webhook") }}
securityContext: {{- include "berth.overlaid" (list $security $values.securityContext) | nindent 2 }}
{{- end }}

{{/* A server. Takes the same, with port and scheme. */}}
{{- define "berth.container" -}}
{{ include "berth.program" . }}
ports:
  - {name: {{ .name }}, containerPort: {{ .port }}}
startupProbe:
  httpGet: {path: /healthz, port: {{ .name }}, scheme: {{ .scheme }}}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: {{ .name }}, scheme: {{ .scheme }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: {{ .name }}, scheme: {{ .scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "berth.tlsSecret" -}}
{{- if eq .Values.certificates.source "existingSecret" -}}
{{ required "certificates.source is existingSecret, so set certificates.secretName" .Values.certificates.secretName }}
{{- else if eq .Values.certificates.source "certManager" -}}
{{ .Release.Name }}-webhook-issued
{{- else -}}
{{ .Release.Name }}-webhook-tls
{{- end }}
{{- end }}

{{- define "berth.scorerConfig" -}}
{{- $config := set (.Files.Get "scorer-defaults.yaml" | fromYaml) "prometheusURL" .Values.prometheusURL }}
{{- range $key, $value := .Values.scorer.config }}
{{- $_ := set $config $key $value }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{- define "berth.webhookConfig" -}}
{{- $config := dict "schedulerName" .Values.schedulerName "requireGrant" .Values.webhook.requireGrant "profiles" .Values.webhook.profiles }}
{{- if not (include "berth.gates" .) }}
{{- $_ := set $config "gate" false }}
{{- else if eq .Values.scheduler.engine "kube-scheduler" }}
{{- $_ := set $config "engine" "kube-scheduler" }}
{{- end }}
{{- $scorer := include "berth.scorerConfig" . | fromYaml }}
{{- if .Values.webhook.metrics }}
{{- $_ := set $config "metrics" .Values.webhook.metrics }}
{{- else if and .Values.scheduler.enabled (not .Values.scorer.existingConfigMap) (not $scorer.profiles) }}
{{- $names := list }}
{{- range append (values ($scorer.groups | default dict)) $scorer.metrics }}
{{- $names = concat $names (keys (. | default dict)) }}
{{- end }}
{{- $_ := set $config "metrics" (sortAlpha (uniq (default list $names))) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* Not empty if so. `helm upgrade --reuse-values` may bring values that lack the key. */}}
{{- define "berth.preempts" -}}
{{ if dig "preemption" true .Values.scheduler }}true{{ end }}
{{- end }}

{{/* Not empty if so. The config is searched as text, since the key may stand at several depths. */}}
{{- define "berth.evicts" -}}
{{- $asks := contains `"onBreach":"evict"` (toJson .Values.scorer.config) }}
{{- if or .Values.scheduler.eviction (and $asks (not .Values.scorer.existingConfigMap)) }}
true
{{- end }}
{{- end }}

{{/* Not empty if so. `onBreach: evict` throttles first. */}}
{{- define "berth.throttles" -}}
{{- $asks := contains `"onBreach":"throttle"` (toJson .Values.scorer.config) }}
{{- if or .Values.scheduler.throttling (and $asks (not .Values.scorer.existingConfigMap)) (include "berth.evicts" .) }}
{{- if and .Values.scheduler.enabled (not .Values.scheduler.shadow) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if so. Only a scheduler that writes can remove a gate. */}}
{{- define "berth.gates" -}}
{{- $scheduler := .Values.scheduler }}
{{- $isOn := dig "gate" true $scheduler }}
{{- if and (eq $scheduler.engine "kube-scheduler") (not $isOn) }}
{{- fail "scheduler.engine: kube-scheduler works through the gate: remove scheduler.gate: false" }}
{{- end }}
{{- if and $isOn $scheduler.enabled (not $scheduler.shadow) }}true{{ end }}
{{- end }}

{{/* Takes two mappings. Each key of the second replaces the first's, and a null removes it. */}}
{{- define "berth.overlaid" -}}
{{- $result := first . }}
{{- range $key, $value := last . }}
{{- $_ := set $result $key $value }}
{{- if kindIs "invalid" $value }}{{ $_ = unset $result $key }}{{ end }}
{{- end }}
{{- toYaml $result }}
{{- end }}

{{/* On the host's network, 10250 is the kubelet's. */}}
{{- define "berth.webhookPort" -}}
{{- $isGke := and (contains "-gke." .Capabilities.KubeVersion.Version) (not .Values.webhook.hostNetwork) -}}
{{ .Values.webhook.port | default (ternary 10250 8443 $isGke) }}
{{- end }}
