apiVersion: v2
name: berth
description: Keeps a Kubernetes cluster within its power and heat limits, and puts each pod on the right node
version: 0.1.0
appVersion: 0.1.0
# matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
