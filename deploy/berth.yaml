---
# Source: berth/templates/webhook.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  namespace: "berth-system"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: webhook
---
# Source: berth/templates/scheduler-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
  namespace: "berth-system"
---
# Source: berth/templates/webhook-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  namespace: "berth-system"
---
# Source: berth/templates/certificates.yaml
# The webhook fills this in. It exists already because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata:
  name: berth-webhook-tls
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook-tls
  namespace: "berth-system"
type: Opaque

---
# Source: berth/templates/scheduler-config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-scorer
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scorer
  namespace: "berth-system"
data:
  config.yaml: |
    metrics:
      cpu:
        ideal: 0
        impact:
          perNodeShare:
            cpu: 100
          window: 4m
        limit: false
        onOutage: schedule
        query: 100 * (1 - avg by (instance) (irate(node_cpu_seconds_total{mode="idle"}[2m])))
        weight: 1
        worst: 100
      memory:
        ideal: 0
        impact:
          perNodeShare:
            memory: 100
          window: 2m
        limit: false
        onOutage: schedule
        query: 100 * (1 - min by (instance) (node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes))
        weight: 1
        worst: 100
    prometheusURL: http://prometheus-operated.monitoring.svc:9090

---
# Source: berth/templates/webhook.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  namespace: "berth-system"
data:
  config.yaml: |
    metrics:
    - cpu
    - memory
    profiles: {}
    requireGrant: false
    schedulerName: happy-edge-scheduler
---
# Source: berth/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [list]}
  # To ask whether a caller of the scorer may see pods' names.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces, services, persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumes, persistentvolumeclaims], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}

---
# Source: berth/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: ["berth"]
    verbs: [get, list, watch, patch]
---
# Source: berth/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-scheduler}
subjects:
  - {kind: ServiceAccount, name: berth-scheduler, namespace: "berth-system"}
---
# Source: berth/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-webhook}
subjects:
  - {kind: ServiceAccount, name: berth-webhook, namespace: "berth-system"}
---
# Source: berth/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
  namespace: "berth-system"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["happy-edge-scheduler"]
    verbs: [get, update]
---
# Source: berth/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  namespace: "berth-system"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-webhook-tls]
    verbs: [get, list, watch, update]

---
# Source: berth/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-scheduler}
subjects:
  - {kind: ServiceAccount, name: berth-scheduler, namespace: "berth-system"}
---
# Source: berth/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-webhook}
subjects:
  - {kind: ServiceAccount, name: berth-webhook, namespace: "berth-system"}
---
# Source: berth/templates/scheduler.yaml
# `berth explain` finds the scorer by this Service's labels, and uses its first port.
apiVersion: v1
kind: Service
metadata:
  name: berth-scorer
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scorer
  namespace: "berth-system"
spec:
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
  ports:
    - {name: http, port: 8080, targetPort: scorer}
    - {name: scheduler, port: 8081, targetPort: scheduler}
---
# Source: berth/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  namespace: "berth-system"
spec:
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
# Source: berth/templates/scheduler.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
  namespace: "berth-system"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/component: scheduler
    spec:
      serviceAccountName: berth-scheduler
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
              app.kubernetes.io/component: scheduler
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: scheduler
          image: "example.com/berth:0.1.0"
          imagePullPolicy: IfNotPresent
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          ports:
            - {name: scheduler, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: scheduler, scheme: HTTP}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: scheduler, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: scheduler, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          command: [berth, scheduler]
          args:
            - --listen=[]:8081
            - --scorer-url=http://127.0.0.1:8080
            - --scheduler-name=happy-edge-scheduler
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        - name: scorer
          image: "example.com/berth:0.1.0"
          imagePullPolicy: IfNotPresent
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          ports:
            - {name: scorer, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: scorer, scheme: HTTP}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: scorer, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: scorer, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          command: [berth, scorer]
          args:
            - --listen=[]:8080
            - --config=/etc/berth/config/config.yaml
            - --scheduler-name=happy-edge-scheduler
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
        - {name: config, configMap: {name: "berth-scorer"}}

---
# Source: berth/templates/webhook.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  namespace: "berth-system"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/component: webhook
      annotations:
        # The webhook reads its config at start-up.
        checksum/config: bb95538eccde9cfc632bd4611138cf4a804e55d5f89d34ca64c5da30992522e4
    spec:
      serviceAccountName: berth-webhook
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
              app.kubernetes.io/component: webhook
          matchLabelKeys: [pod-template-hash]
      terminationGracePeriodSeconds: 35
      containers:
        - name: webhook
          image: "example.com/berth:0.1.0"
          imagePullPolicy: IfNotPresent
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          ports:
            - {name: webhook, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: webhook, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: webhook, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: webhook, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          command: [berth, webhook]
          args:
            - --listen=[$(POD_IP)]:8443
            - --config=/etc/berth/config/config.yaml
            - --workers=2
            - --shutdown-delay=10s
            - --service=berth-webhook
            - --registration=berth
            - --tls-secret=berth-webhook-tls
            - --certificate-lifetime=8760h
            - --ca-lifetime=87600h
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
        - {name: config, configMap: {name: berth-webhook}}

---
# Source: berth/templates/registrations.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "berth"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  annotations:
    # AKS would edit each namespaceSelector, and Helm 4 would then fail to upgrade. Nothing else reads this.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.enabled.berth.dev
    clientConfig:
      service:
        name: berth-webhook
        namespace: "berth-system"
        port: 443
        path: /mutate
    namespaceSelector:
      matchLabels: {berth.dev/injection: enabled}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    failurePolicy: Fail
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: pods.audit.berth.dev
    clientConfig:
      service:
        name: berth-webhook
        namespace: "berth-system"
        port: 443
        path: /mutate
    namespaceSelector:
      matchLabels: {berth.dev/injection: audit}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
---
# Source: berth/templates/registrations.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: "berth"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: webhook
  annotations:
    # AKS would edit each namespaceSelector, and Helm 4 would then fail to upgrade. Nothing else reads this.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.enabled.berth.dev
    clientConfig:
      service:
        name: berth-webhook
        namespace: "berth-system"
        port: 443
        path: /validate
    namespaceSelector:
      matchLabels: {berth.dev/injection: enabled}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    failurePolicy: Fail
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: ["pods"], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: changes-placement
        expression: |-
          request.operation == 'CREATE'
          || object.spec.?tolerations != oldObject.spec.?tolerations
          || object.spec.?affinity != oldObject.spec.?affinity
          || object.spec.?nodeSelector != oldObject.spec.?nodeSelector
          || object.spec.?nodeName != oldObject.spec.?nodeName
          || object.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.?metadata.annotations[?key] != oldObject.?metadata.annotations[?key])
          || oldObject.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.?metadata.annotations[?key] != oldObject.?metadata.annotations[?key])
      # Releasing a gated pod must not wait for the webhook.
      - name: not-a-release
        expression: request.userInfo.username != 'system:serviceaccount:berth-system:berth-scheduler'
  - name: workloads.enabled.berth.dev
    clientConfig:
      service:
        name: berth-webhook
        namespace: "berth-system"
        port: 443
        path: /validate
    namespaceSelector:
      matchLabels: {berth.dev/injection: enabled}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    failurePolicy: Fail
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {apiGroups: ["apps"], apiVersions: [v1], resources: ["deployments","statefulsets","daemonsets"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["batch"], apiVersions: [v1], resources: ["jobs"], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: changes-placement
        expression: |-
          request.operation == 'CREATE'
          || object.spec.template.spec.?tolerations != oldObject.spec.template.spec.?tolerations
          || object.spec.template.spec.?affinity != oldObject.spec.template.spec.?affinity
          || object.spec.template.spec.?nodeSelector != oldObject.spec.template.spec.?nodeSelector
          || object.spec.template.spec.?nodeName != oldObject.spec.template.spec.?nodeName
          || object.spec.template.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.spec.template.?metadata.annotations[?key] != oldObject.spec.template.?metadata.annotations[?key])
          || oldObject.spec.template.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.spec.template.?metadata.annotations[?key] != oldObject.spec.template.?metadata.annotations[?key])
  - name: cronjobs.enabled.berth.dev
    clientConfig:
      service:
        name: berth-webhook
        namespace: "berth-system"
        port: 443
        path: /validate
    namespaceSelector:
      matchLabels: {berth.dev/injection: enabled}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    failurePolicy: Fail
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {apiGroups: ["batch"], apiVersions: [v1], resources: ["cronjobs"], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: changes-placement
        expression: |-
          request.operation == 'CREATE'
          || object.spec.jobTemplate.spec.template.spec.?tolerations != oldObject.spec.jobTemplate.spec.template.spec.?tolerations
          || object.spec.jobTemplate.spec.template.spec.?affinity != oldObject.spec.jobTemplate.spec.template.spec.?affinity
          || object.spec.jobTemplate.spec.template.spec.?nodeSelector != oldObject.spec.jobTemplate.spec.template.spec.?nodeSelector
          || object.spec.jobTemplate.spec.template.spec.?nodeName != oldObject.spec.jobTemplate.spec.template.spec.?nodeName
          || object.spec.jobTemplate.spec.template.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.spec.jobTemplate.spec.template.?metadata.annotations[?key] != oldObject.spec.jobTemplate.spec.template.?metadata.annotations[?key])
          || oldObject.spec.jobTemplate.spec.template.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.spec.jobTemplate.spec.template.?metadata.annotations[?key] != oldObject.spec.jobTemplate.spec.template.?metadata.annotations[?key])
  - name: pods.audit.berth.dev
    clientConfig:
      service:
        name: berth-webhook
        namespace: "berth-system"
        port: 443
        path: /validate
    namespaceSelector:
      matchLabels: {berth.dev/injection: audit}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: ["pods"], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: changes-placement
        expression: |-
          request.operation == 'CREATE'
          || object.spec.?tolerations != oldObject.spec.?tolerations
          || object.spec.?affinity != oldObject.spec.?affinity
          || object.spec.?nodeSelector != oldObject.spec.?nodeSelector
          || object.spec.?nodeName != oldObject.spec.?nodeName
          || object.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.?metadata.annotations[?key] != oldObject.?metadata.annotations[?key])
          || oldObject.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.?metadata.annotations[?key] != oldObject.?metadata.annotations[?key])
      # Releasing a gated pod must not wait for the webhook.
      - name: not-a-release
        expression: request.userInfo.username != 'system:serviceaccount:berth-system:berth-scheduler'
  - name: workloads.audit.berth.dev
    clientConfig:
      service:
        name: berth-webhook
        namespace: "berth-system"
        port: 443
        path: /validate
    namespaceSelector:
      matchLabels: {berth.dev/injection: audit}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {apiGroups: ["apps"], apiVersions: [v1], resources: ["deployments","statefulsets","daemonsets"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["batch"], apiVersions: [v1], resources: ["jobs"], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: changes-placement
        expression: |-
          request.operation == 'CREATE'
          || object.spec.template.spec.?tolerations != oldObject.spec.template.spec.?tolerations
          || object.spec.template.spec.?affinity != oldObject.spec.template.spec.?affinity
          || object.spec.template.spec.?nodeSelector != oldObject.spec.template.spec.?nodeSelector
          || object.spec.template.spec.?nodeName != oldObject.spec.template.spec.?nodeName
          || object.spec.template.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.spec.template.?metadata.annotations[?key] != oldObject.spec.template.?metadata.annotations[?key])
          || oldObject.spec.template.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.spec.template.?metadata.annotations[?key] != oldObject.spec.template.?metadata.annotations[?key])
  - name: cronjobs.audit.berth.dev
    clientConfig:
      service:
        name: berth-webhook
        namespace: "berth-system"
        port: 443
        path: /validate
    namespaceSelector:
      matchLabels: {berth.dev/injection: audit}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {apiGroups: ["batch"], apiVersions: [v1], resources: ["cronjobs"], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: changes-placement
        expression: |-
          request.operation == 'CREATE'
          || object.spec.jobTemplate.spec.template.spec.?tolerations != oldObject.spec.jobTemplate.spec.template.spec.?tolerations
          || object.spec.jobTemplate.spec.template.spec.?affinity != oldObject.spec.jobTemplate.spec.template.spec.?affinity
          || object.spec.jobTemplate.spec.template.spec.?nodeSelector != oldObject.spec.jobTemplate.spec.template.spec.?nodeSelector
          || object.spec.jobTemplate.spec.template.spec.?nodeName != oldObject.spec.jobTemplate.spec.template.spec.?nodeName
          || object.spec.jobTemplate.spec.template.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.spec.jobTemplate.spec.template.?metadata.annotations[?key] != oldObject.spec.jobTemplate.spec.template.?metadata.annotations[?key])
          || oldObject.spec.jobTemplate.spec.template.?metadata.annotations.orValue({}).exists(key,
               key.matches('^(joulie[.]io|pergola[.]cloud|happyedge[.]io|berth[.]dev)/')
               && object.spec.jobTemplate.spec.template.?metadata.annotations[?key] != oldObject.spec.jobTemplate.spec.template.?metadata.annotations[?key])
