{{- /* When the scheduler loses a right, a hook undoes what it has left: gates, and throttles. */}}
{{- $gates := include "berth.gates" . }}
{{- $throttles := include "berth.throttles" . }}
{{- if or $gates $throttles }}
{{- include "berth.cleanup" (dict "root" . "hook" "post-delete" "ungates" $gates "restores" $throttles) }}
{{- end }}
{{- if .Release.IsUpgrade }}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "berth.name" (list . "scheduler")) }}
{{- $had := toJson $role.rules }}
{{- $losesGate := and (not $gates) (contains `"resources":["pods"],"verbs":["patch"]` $had) }}
{{- $losesResize := and (not $throttles) (contains "pods/resize" $had) }}
{{- if or $losesGate $losesResize }}
{{- include "berth.cleanup" (dict "root" . "hook" "post-upgrade" "ungates" $losesGate "restores" $losesResize) }}
{{- end }}
{{- end }}
