apiVersion: v2
name: berth
description: Puts each Kubernetes pod on the right node, by annotation and by live Prometheus metrics
version: 0.1.0
appVersion: 0.1.0
# matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
