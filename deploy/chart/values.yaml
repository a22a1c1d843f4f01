image:
  # No image is published: build and push one, and name it here.
  repository: example.com/berth
  tag: ""  # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

prometheusURL: http://prometheus-operated.monitoring.svc:9090
# Set for the webhook, the scorer and the scheduler.
schedulerName: happy-edge-scheduler
# Worth setting, so that Berth is not evicted first. GKE needs a quota for the system classes.
priorityClassName: ""
verbose: false

webhook:
  replicas: 2
  workers: 2
  # Default: 8443, but 10250 on GKE, whose private control planes reach no other.
  port: null
  servicePort: 443
  # For control planes that cannot reach pod addresses. The restricted pod security level forbids it.
  hostNetwork: false
  timeoutSeconds: 5
  # For namespaces labelled `enabled`. Those labelled `audit` always fail open.
  failurePolicy: Fail
  # Never covered, like kube-system and Berth's own.
  excludedNamespaces: []
  shutdownDelaySeconds: 10
  requireGrant: false
  profiles: {}
  # A weight for any other name is warned of. Default: those of scorer.config, if that is in use.
  metrics: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  # These two are merged over the chart's own.
  podSecurityContext: {}
  securityContext: {}
  extraContainers: []
  extraVolumes: []

certificates:
  # selfManaged, certManager or existingSecret.
  source: selfManaged
  lifetime: 8760h
  caLifetime: 87600h
  # For certManager. Default: a self-signed CA that the chart sets up.
  issuerRef: {}
  # For existingSecret: it holds tls.crt, tls.key and ca.crt.
  secretName: ""

scheduler:
  enabled: true
  # Who binds the pods that ask for Berth: lightweight, which is its own scheduler, or kube-scheduler,
  # which is the cluster's, behind the gate.
  engine: lightweight
  # Whether pods may be gated. false also drops the right to patch pods.
  gate: true
  # Whether pods of lower priority are deleted to make room. false also drops the rights to do so.
  preemption: true
  # Grants the rights to evict, for a config that the chart cannot see. With `onBreach: evict` under
  # scorer.config they are granted anyway.
  eviction: false
  # The same for the right to resize pods, and `onBreach: throttle`. Eviction includes it.
  throttling: false
  # Writes nothing, and counts where Berth would have differed from the scheduler that binds. A pod
  # that names Berth's scheduler then stays pending.
  shadow: false
  replicas: 1
  port: 8081
  # For the scheduler and the scorer. Default: every address, IPv6 too.
  listenAddress: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  # These two are merged over the chart's own.
  podSecurityContext: {}
  securityContext: {}
  extraContainers: []
  extraVolumes: []

scorer:
  port: 8080
  # The scorer's keys. Each replaces the chart's default for that key, `metrics` as a whole.
  config: {}
  # Or a ConfigMap of your own, with the whole file under config.yaml. It replaces `config`,
  # `prometheusURL` and the chart's defaults.
  existingConfigMap: ""
  # A Secret to mount at /etc/berth/prometheus, for a CA, a token or a password.
  prometheusSecret: ""
  # Anything may ask the scorer for nodes' readings. This closes the scheduler's pod to all but these peers, such
  # as your Prometheus. Port-forwarding still works, but the API server's proxy may not.
  networkPolicy:
    enabled: false
    from: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}

monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false
  # Added to the ServiceMonitor and the rules, for the Prometheus operator's selectors.
  labels: {}
