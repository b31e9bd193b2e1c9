apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-canary, labels: {fleet: shop, ring: canary}}
spec:
  template: {name: local-hosted, version: 1.0.0}
  kubernetesVersion: v1.34.3
  nodePools: [{name: general, replicas: 1}]
  platform: {name: shop, version: 1.0.0, delivery: Direct}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-eu-1, labels: {fleet: shop, ring: main}}
spec:
  template: {name: local-hosted, version: 1.0.0}
  kubernetesVersion: v1.34.3
  nodePools: [{name: general, replicas: 1}]
  platform: {name: shop, version: 1.0.0, delivery: Direct}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-eu-2, labels: {fleet: shop, ring: main}}
spec:
  template: {name: local-hosted, version: 1.0.0}
  kubernetesVersion: v1.34.3
  nodePools: [{name: general, replicas: 1}]
  platform: {name: shop, version: 1.0.0, delivery: Direct}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-us-1, labels: {fleet: shop, ring: main}}
spec:
  template: {name: local-hosted, version: 1.0.0}
  kubernetesVersion: v1.34.3
  nodePools: [{name: general, replicas: 1}]
  platform: {name: shop, version: 1.0.0, delivery: Direct}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-us-2, labels: {fleet: shop, ring: main}}
spec:
  template: {name: local-hosted, version: 1.0.0}
  kubernetesVersion: v1.34.3
  nodePools: [{name: general, replicas: 1}]
  platform: {name: shop, version: 1.0.0, delivery: Direct}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop-ap-1, labels: {fleet: shop, ring: main}}
spec:
  template: {name: local-hosted, version: 1.0.0}
  kubernetesVersion: v1.34.3
  nodePools: [{name: general, replicas: 1}]
  platform: {name: shop, version: 1.0.0, delivery: Direct}
