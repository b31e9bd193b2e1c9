# Statuses with a graph of steps, and with the readings of checks. Never edit this file to make a test pass.
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: with-graph, namespace: shop}
spec:
  existing: {kubeconfigSecret: {name: with-graph, key: value}}
  deletionPolicy: Orphan
status:
  graph: |-
    cluster:api Ready record:check
    record:check Ready
---
apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: with-readings, namespace: shop}
spec:
  selector: {}
  to: {kubernetesVersion: v1.34.3}
  onFailure: RollbackStage
status:
  members: [{stage: canary, clusters: {Failed: [shop/eu]}}]
  readings: [{check: errors, cluster: shop/eu, outcome: Failed, value: "0.2", message: "the value is 0.2, which is above the max of 0.01"}]
