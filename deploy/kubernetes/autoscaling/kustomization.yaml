# The base, scaled on the depth of the queue. Needs KEDA, and a Prometheus that scrapes the pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, scaled-object.yaml]
patches:
  - target: {kind: Deployment, name: graphlathe}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]' # or each apply would undo the scaling
