{{- if .Values.scheduler.enabled }}
{{- $component := list . "scheduler" }}
{{- $scheduler := .Values.scheduler }}
{{- $scorer := .Values.scorer -}}
# `berth explain` finds the scorer by this Service's labels, and uses its first port.
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" (list . "scorer") | nindent 2 }}
spec:
  selector: {{- include "berth.labels" $component | nindent 4 }}
  ports:
    - {name: http, port: {{ $scorer.port }}, targetPort: scorer}
    - {name: scheduler, port: {{ $scheduler.port }}, targetPort: scheduler}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicas }}
  selector:
    matchLabels: {{- include "berth.labels" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" $component | nindent 8 }}
      {{- with $scheduler.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "berth.podSpec" $component | nindent 6 }}
      containers:
        {{- $container := dict "root" . "name" "scheduler" "port" $scheduler.port "resources" $scheduler.resources }}
        - {{ include "berth.container" (set $container "scheme" "HTTP") | indent 10 | trim }}
          command: [berth, scheduler]
          args:
            - --listen=[{{ $scheduler.listenAddress }}]:{{ $scheduler.port }}
            - --scorer-url=http://127.0.0.1:{{ $scorer.port }}
            {{- if not (include "berth.preempts" .) }}
            - --no-preemption
            {{- end }}
            {{- if $scheduler.shadow }}
            - --shadow
            {{- end }}
            - --scheduler-name={{ .Values.schedulerName }}
            {{- if .Values.verbose }}
            - -v
            {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        - {{ include "berth.container" (dict "root" . "name" "scorer" "port" $scorer.port "resources" $scorer.resources "scheme" "HTTP") | indent 10 | trim }}
          command: [berth, scorer]
          args:
            - --listen=[{{ $scheduler.listenAddress }}]:{{ $scorer.port }}
            - --config=/etc/berth/config/config.yaml
            - --scheduler-name={{ .Values.schedulerName }}
            {{- if .Values.verbose }}
            - -v
            {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
            {{- if $scorer.prometheusSecret }}
            - {name: prometheus, mountPath: /etc/berth/prometheus, readOnly: true}
            {{- end }}
        {{- with $scheduler.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        {{- with $scheduler.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
        - {name: config, configMap: {name: {{ $scorer.existingConfigMap | default (include "berth.name" (list . "scorer")) | quote }}}}
        {{- with $scorer.prometheusSecret }}
        - {name: prometheus, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}
