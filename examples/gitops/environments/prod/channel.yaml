apiVersion: slipway.dev/v1alpha1
kind: Channel
metadata: {name: main}
spec:
  platform: {name: standard, version: 1.0.0}
