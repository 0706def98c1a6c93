# Needs a PostgreSQL database, a bucket, and the two secrets that docs/guides/cluster.md shows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
labels:
  - pairs: {app.kubernetes.io/name: graphlathe}
    includeSelectors: true
images:
  - {name: graphlathe, newTag: 0.1.0} # add newName: with your registry
configMapGenerator:
  - name: graphlathe-settings
    literals:
      - GRAPHLATHE_BLOBS=s3://graphlathe
      - GRAPHLATHE_WORKERS=2
      - GRAPHLATHE_DRAIN=100s
