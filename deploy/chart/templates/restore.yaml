{{- /* When the scheduler loses the right to resize, this restores what it has left throttled. */}}
{{- $component := list . "restore" }}
{{- $name := include "berth.name" $component }}
{{- $hook := "" }}
{{- if include "berth.throttles" . }}
{{- $hook = "post-delete" }}
{{- else if .Release.IsUpgrade }}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "berth.name" (list . "scheduler")) }}
{{- if contains "pods/resize" (toJson $role.rules) }}
{{- $hook = "post-upgrade" }}
{{- end }}
{{- end }}
{{- if $hook }}
{{- $annotations := dict "helm.sh/hook" $hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "berth.metadata" $component | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $component | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/resize, pods/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" $component | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "berth.metadata" $component | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "berth.labels" $component | nindent 8 }}
    spec:
      {{- include "berth.podSpec" $component | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "berth.program" (dict "root" . "name" "restore" "resources" .Values.scheduler.resources) | indent 10 | trim }}
          command: [berth, restore]
          args: [--scheduler-name={{ .Values.schedulerName }}]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
{{- end }}
