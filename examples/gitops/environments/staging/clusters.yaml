apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: staging-eu}
spec:
  channel: {name: main}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: staging-us}
spec:
  channel: {name: main}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: staging-edge}
spec:
  channel: {name: main}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
