apiVersion: slipway.dev/v1alpha1
kind: Channel
metadata: {name: main}
spec:
  template: {name: local-hosted, version: 1.0.0}
  kubernetesVersion: v1.34.3
  strategy:
    stages:
      - {name: canary, upTo: 1, soak: 5s}
      - {name: rest, maxConcurrent: 50%}
