{{- $component := list . "webhook" }}
{{- $webhook := .Values.webhook }}
{{- $port := include "berth.webhookPort" . }}
{{- $source := .Values.certificates.source -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" $component | nindent 2 }}
data:
  config.yaml: | {{- include "berth.webhookConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "berth.labels" $component | nindent 4 }}
  ports:
    - {name: https, port: {{ $webhook.servicePort }}, targetPort: webhook}
{{- if gt (int $webhook.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.labels" $component | nindent 6 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $webhook.replicas }}
  strategy:
    {{- if $webhook.hostNetwork }}
    # A host port allows one replica on each node, and there may be no node to spare.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "berth.labels" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" $component | nindent 8 }}
      annotations:
        # The webhook reads its config at start-up.
        checksum/config: {{ include "berth.webhookConfig" . | sha256sum }}
        {{- with $webhook.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "berth.podSpec" $component | nindent 6 }}
      {{- if $webhook.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      terminationGracePeriodSeconds: {{ add $webhook.shutdownDelaySeconds 25 }}
      containers:
        - {{ include "berth.container" (dict "root" . "name" "webhook" "port" $port "resources" $webhook.resources "scheme" "HTTPS") | indent 10 | trim }}
          command: [berth, webhook]
          args:
            - --listen=[$(POD_IP)]:{{ $port }}
            - --config=/etc/berth/config/config.yaml
            - --workers={{ $webhook.workers }}
            - --shutdown-delay={{ $webhook.shutdownDelaySeconds }}s
            - --service={{ include "berth.name" $component }}
            - --registration={{ .Release.Name }}
            {{- if eq $source "selfManaged" }}
            - --tls-secret={{ include "berth.tlsSecret" . }}
            - --certificate-lifetime={{ .Values.certificates.lifetime }}
            - --ca-lifetime={{ .Values.certificates.caLifetime }}
            {{- else }}
            - --tls-cert-file=/etc/berth/tls/tls.crt
            - --tls-key-file=/etc/berth/tls/tls.key
            {{- end }}
            {{- if eq $source "existingSecret" }}
            - --tls-ca-file=/etc/berth/tls/ca.crt
            {{- end }}
            {{- if .Values.verbose }}
            - -v
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
            {{- if ne $source "selfManaged" }}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            {{- end }}
        {{- with $webhook.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        {{- with $webhook.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
        - {name: config, configMap: {name: {{ include "berth.name" $component }}}}
        {{- if ne $source "selfManaged" }}
        - {name: tls, secret: {secretName: {{ include "berth.tlsSecret" . | quote }}}}
        {{- end }}
