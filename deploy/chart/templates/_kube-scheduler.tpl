{{- define "berth.kubeSchedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
# The lightweight engine's Lease too, so the two never act together while one replaces the other.
leaderElection:
  resourceName: {{ quote .Values.schedulerName }}
  resourceNamespace: {{ quote .Release.Namespace }}
# Otherwise, above 100 nodes, the scorer sees only a sample of them.
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://127.0.0.1:{{ .Values.scorer.port }}/extender
    filterVerb: filter
    prioritizeVerb: prioritize
    nodeCacheCapable: true
    weight: 1
profiles:
  - schedulerName: {{ quote .Values.schedulerName }}
    plugins:
      {{- if not (include "berth.preempts" .) }}
      postFilter:
        disabled:
          - name: DefaultPreemption
      {{- end }}
      # An extender's score counts tenfold, so these rank as the lightweight engine's 3, 2, 2, 2.
      score:
        disabled:
          - name: "*"
        enabled:
          - {name: TaintToleration, weight: 30}
          - {name: NodeAffinity, weight: 20}
          - {name: InterPodAffinity, weight: 20}
          - {name: PodTopologySpread, weight: 20}
{{- end }}
