apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-canary, labels: {ring: canary}}
spec:
  channel: {name: staging}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-staging}
spec:
  channel: {name: staging}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-eu}
spec:
  channel: {name: prod}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-us}
spec:
  channel: {name: prod}
  template: {name: local-hosted}
  nodePools: [{name: general, replicas: 1}]
