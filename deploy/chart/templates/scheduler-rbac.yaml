{{- if .Values.scheduler.enabled }}
{{- $component := list . "scheduler" }}
{{- $evicts := include "berth.evicts" . -}}
{{ include "berth.account" $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "berth.metadata" $component | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote .Values.schedulerName }}{{ if $evicts }}, "{{ .Values.schedulerName }}-relief"{{ end }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $component | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [list]}
{{- if eq .Values.scheduler.engine "lightweight" }}
  - {apiGroups: [""], resources: [namespaces, services], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch, patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  {{- if include "berth.preempts" . }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- if $evicts }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  {{- end }}
  {{- if or $evicts (include "berth.preempts" .) }}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  {{- end }}
{{- else }}
{{- /* The cluster's own roles, which keep up with what its version of kube-scheduler needs. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" (list $ .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
subjects:
  - {kind: ServiceAccount, name: {{ include "berth.name" $component }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
