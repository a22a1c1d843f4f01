# Berth's mutation for the benchmark's pod: a power profile, tolerations and the scheduler name.
# It does less than Berth, which also reads the namespace, checks types and looks for faults.
package system

pod := input.request.object

notes := object.get(pod.metadata, "annotations", {})

requirements := {
	"performance": [{"key": "joulie.io/power-profile", "operator": "NotIn", "values": ["eco"]}],
	"eco": [
		{"key": "joulie.io/power-profile", "operator": "In", "values": ["eco"]},
		{"key": "joulie.io/draining", "operator": "NotIn", "values": ["true"]},
	],
}[notes["joulie.io/workload-class"]]

terms_path := "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms"

affinity := [{"op": "add", "path": sprintf("%s/%d/matchExpressions/-", [terms_path, index]), "value": requirement} |
	some index, term in pod.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms
	some requirement in requirements
	not requirement in term.matchExpressions
]

wanted := [
	["pergola.cloud/project", notes["pergola.cloud/project"]],
	["pergola.cloud/stage-type", notes["pergola.cloud/stage-type"]],
	["pergola.cloud/stage-type", "any"],
]

tolerations := [{"op": "add", "path": "/spec/tolerations/-", "value": toleration} |
	some pair in wanted
	toleration := {"key": pair[0], "operator": "Equal", "value": pair[1]}
	not toleration in pod.spec.tolerations
]

scheduler := [{"op": "add", "path": "/spec/schedulerName", "value": "happy-edge-scheduler"} |
	notes["happyedge.io/schedule"] == "true"
	pod.spec.schedulerName == "default-scheduler"
]

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": true,
		"patchType": "JSONPatch",
		"patch": base64.encode(json.marshal(array.concat(array.concat(affinity, tolerations), scheduler))),
	},
}

# The second call, on the mutated pod: the same work, with nothing left to add.
validate := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": count(affinity) + count(tolerations) + count(scheduler) == 0},
}
