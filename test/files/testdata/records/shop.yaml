apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata:
  name: shop
  labels: {team: shop}
spec:
  template: {name: local, version: 1.0.0}
  kubernetesVersion: v1.34.3
  platform:
    name: site
    version: 1.1.0
    values:
      greeting: |
        Grüße
