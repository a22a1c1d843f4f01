# The same mutation as a MutatingAdmissionPolicy, for the benchmark's pod only: one term, eco.
metadata: {name: bench}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policy}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  reinvocationPolicy: Never
  variables:
    - {name: notes, expression: object.metadata.annotations}
    - name: term
      expression: "'/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchExpressions/-'"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: variables.term, value: {"key": dyn("joulie.io/power-profile"), "operator": dyn("In"), "values": dyn([variables.notes["joulie.io/workload-class"]])}},
           JSONPatch{op: "add", path: variables.term, value: {"key": dyn("joulie.io/draining"), "operator": dyn("NotIn"), "values": dyn(["true"])}},
           JSONPatch{op: "add", path: "/spec/tolerations/-", value: {"key": "pergola.cloud/project", "operator": "Equal", "value": string(variables.notes["pergola.cloud/project"])}},
           JSONPatch{op: "add", path: "/spec/tolerations/-", value: {"key": "pergola.cloud/stage-type", "operator": "Equal", "value": string(variables.notes["pergola.cloud/stage-type"])}},
           JSONPatch{op: "add", path: "/spec/tolerations/-", value: {"key": "pergola.cloud/stage-type", "operator": "Equal", "value": "any"}},
           JSONPatch{op: "add", path: "/spec/schedulerName", value: "happy-edge-scheduler"}]
