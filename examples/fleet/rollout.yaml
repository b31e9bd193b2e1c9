apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: shop-1.1.0}
spec:
  selector: {matchLabels: {fleet: shop}}
  to: {platform: {name: shop, version: 1.1.0}}
  stages:
    - {name: canary, selector: {matchLabels: {ring: canary}}, soak: 5s}
    - {name: half, upTo: 50%, maxConcurrent: 2}
    - {name: rest, maxConcurrent: 3}
  checks:
    - name: serving
      object: {apiVersion: apps/v1, kind: Deployment, namespace: shop, name: storefront}
      expression: self.status.availableReplicas >= 1
