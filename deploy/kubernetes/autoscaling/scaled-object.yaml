apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: graphlathe
spec:
  scaleTargetRef: {name: graphlathe}
  minReplicaCount: 2
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # Every replica reports the whole cluster's queue, so it is max and not sum.
        query: max(graphlathe_queue_depth + graphlathe_jobs_running)
        threshold: "4" # jobs for each replica: two running, two waiting
