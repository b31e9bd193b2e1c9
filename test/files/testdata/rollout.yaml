apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata:
  name: site
spec:
  selector: {matchLabels: {team: shop}}
  to: {platform: {name: site, version: 1.1.0}, kubernetesVersion: v1.34.3}
  stages: [{name: half, upTo: 50%, maxConcurrent: 2, soak: 30m}, {name: rest}]
