apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: dev-eu}
spec:
  channel: {name: main}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
