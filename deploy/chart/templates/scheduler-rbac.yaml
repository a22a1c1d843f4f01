{{- if .Values.scheduler.enabled }}
{{- $component := list . "scheduler" }}
{{- $writes := not .Values.scheduler.shadow }}
{{- $evicts := and (include "berth.evicts" .) $writes }}
{{- $throttles := include "berth.throttles" . -}}
{{ include "berth.account" $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "berth.metadata" $component | nindent 2 }}
rules:
{{- if $writes }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote .Values.schedulerName }}{{ if $evicts }}, "{{ .Values.schedulerName }}-relief"{{ end }}]
    verbs: [get, update]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $component | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [list]}
{{- if $writes }}
  # To ask whether a caller of the scorer may see pods' names.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
  - {apiGroups: [""], resources: [namespaces, services, persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  {{- if $writes }}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumes, persistentvolumeclaims], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- end }}
  {{- if and $writes (include "berth.preempts" .) }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- if include "berth.gates" . }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if $throttles }}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  # To find the Deployment that is told of a throttled or an evicted pod.
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  {{- end }}
  {{- if $evicts }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [batch], resources: [jobs], verbs: [patch]}
  {{- end }}
  {{- if or $evicts (include "berth.preempts" .) }}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  {{- end }}
{{- end }}
