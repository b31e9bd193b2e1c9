apiVersion: slipway.dev/v1alpha1
kind: Channel
metadata: {name: prod}
spec:
  follows: {channel: staging, after: 5s}
  strategy:
    stages: [{name: first, upTo: 1, soak: 2s}, {name: rest}]
    checks: [{name: smoke, job: {name: smoke}}]
    notify: [{webhook: {secretRef: {name: chat}}}]
