{{/* A hook's Job, with rights of its own. Takes a dict of root, hook, ungates and restores. */}}
{{- define "berth.cleanup" -}}
{{- $root := .root }}
{{- $component := list $root .hook }}
{{- $name := include "berth.name" $component }}
{{- $annotations := dict "helm.sh/hook" .hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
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
  {{- if .ungates }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if .restores }}
  - {apiGroups: [""], resources: [pods/resize, pods/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" $component | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $root.Release.Namespace }}}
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
        {{- range $command, $isWanted := dict "ungate" .ungates "restore" .restores }}
        {{- if $isWanted }}
        - {{ include "berth.program" (dict "root" $root "name" $command "resources" $root.Values.scheduler.resources) | indent 10 | trim }}
          command: [berth, {{ $command }}]
          args:
            - --scheduler-name={{ $root.Values.schedulerName }}
            {{- if eq $command "ungate" }}
            - --all-namespaces
            {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        {{- end }}
        {{- end }}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
{{- end }}
