{{- $kinds := list
  (dict "name" "pods" "path" "" "rules" (dict "" (list "pods")))
  (dict "name" "workloads" "path" ".spec.template" "rules" (dict "apps" (list "deployments" "statefulsets" "daemonsets") "batch" (list "jobs")))
  (dict "name" "cronjobs" "path" ".spec.jobTemplate.spec.template" "rules" (dict "batch" (list "cronjobs")))
-}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "berth.registrationMetadata" . | nindent 2 }}
webhooks:
  {{- range $mode := list "enabled" "audit" }}
  - name: pods.{{ $mode }}.berth.dev
    {{- include "berth.hook" (dict "root" $ "mode" $mode "route" "mutate") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "berth.registrationMetadata" . | nindent 2 }}
webhooks:
  {{- range $mode := list "enabled" "audit" }}
  {{- range $kinds }}
  - name: {{ .name }}.{{ $mode }}.berth.dev
    {{- include "berth.hook" (dict "root" $ "mode" $mode "route" "validate") | nindent 4 }}
    rules:
      {{- range $group, $resources := .rules }}
      - {apiGroups: [{{ quote $group }}], apiVersions: [v1], resources: {{ toJson $resources }}, operations: [CREATE, UPDATE]}
      {{- end }}
    matchConditions:
      - name: changes-placement
        expression: |- {{- include "berth.changesPlacement" .path | nindent 10 }}
      {{- if eq .name "pods" }}
      # Releasing a gated pod must not wait for the webhook.
      - name: not-a-release
        expression: request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:{{ include "berth.name" (list $ "scheduler") }}'
      {{- end }}
  {{- end }}
  {{- end }}
