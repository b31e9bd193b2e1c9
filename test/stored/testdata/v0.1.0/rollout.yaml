apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata:
  name: spring
  namespace: slipway-system
  annotations: {slipway.dev/id: 0b0f6c1e-5d0c-4a55-9c53-0d5c1f0a7a11}
spec:
  selector: {matchLabels: {env: prod}, matchExpressions: [{key: tier, operator: In, values: [web]}]}
  to: {platform: {name: stored, version: 1.1.0}, kubernetesVersion: v1.34.3, template: {name: moon, version: 1.1.0}}
  stages:
    - {name: canary, selector: {matchLabels: {ring: canary}}, soak: 30m0s}
    - {name: half, upTo: 50%, maxConcurrent: 10, approval: true}
    - {name: rest, maxConcurrent: 25%}
  maxFailures: 1
  onFailure: RollbackAll
  timeout: 45m0s
  windows: [{cron: 0 22 * * 1-4, duration: 6h0m0s, timeZone: Europe/Berlin}]
  checks:
    - name: web
      object: {apiVersion: apps/v1, kind: Deployment, namespace: app, name: web}
      expression: self.status.readyReplicas > 0
  includeUnhealthy: true
  paused: true
  approved: [half]
  abort: Rollback
status:
  observedGeneration: 3
  conditions:
    - {type: Reconciling, status: "True", reason: RollingBack, message: aborted, observedGeneration: 3, lastTransitionTime: "2026-01-05T12:00:00Z"}
  phase: RollingBack
  message: aborted
  stage: half
  counts: {total: 36, pending: 1, moving: 2, updated: 3, done: 4, failed: 5, deferred: 6, rolledBack: 7, skipped: 8}
  stages:
    - name: canary
      passed: true
      counts: {total: 1, pending: 0, moving: 1, updated: 0, done: 0, failed: 0, deferred: 0, rolledBack: 0, skipped: 0}
  clusters: [{namespace: shop, name: eu, stage: canary, state: Returning, message: going back}]
