# For `berth webhook --config` and `berth mutate --config`.
# A pod or a namespace picks profiles with the annotation berth.dev/profile: "gpu,eu-only".
profiles:
  # Needs an accelerator, may enter the nodes reserved for one, and prefers one vendor.
  gpu:
    tolerations:
      - key: gpu
        value: "true"
        effect: NoSchedule
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - key: accelerator
                operator: Exists
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 50
          preference:
            matchExpressions:
              - key: gpu-vendor
                operator: In
                values: [nvidia]

  # Put this one on a namespace, and its pods cannot drop it.
  eu-only:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - key: topology.kubernetes.io/region
                operator: In
                values: [eu-west-1, eu-central-1]

  # matchLabelKeys takes its values from each pod, so one profile spreads every app separately.
  zone-spread:
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {}
        matchLabelKeys: [app, app.kubernetes.io/name, pod-template-hash]
