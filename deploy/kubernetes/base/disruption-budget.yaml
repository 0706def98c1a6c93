apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: graphlathe
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: graphlathe}
