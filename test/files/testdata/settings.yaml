apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
metadata:
  name: moon-1.0.0
spec:
  name: moon
  version: 1.0.0
  description: A made-up provider
  patches:
  - target: {kind: MoonCluster}
    merge: |
      spec:
        zones: 3
        region: south
