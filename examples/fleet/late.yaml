apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-ap}
spec:
  channel: {name: staging}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
