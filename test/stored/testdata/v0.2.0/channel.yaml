# Channels, and what a record and a rollout have of one. Never edit this file to make a test pass.
apiVersion: slipway.dev/v1alpha1
kind: Channel
metadata: {name: staging, namespace: shop}
spec:
  platform: {name: stored, version: 1.1.0, values: {replicas: 3}}
  kubernetesVersion: v1.34.3
  kubernetesVia: [v1.33.5]
  template: {name: local, version: 1.0.0}
  allow: [Downgrade]
  paused: true
  retries: 1
  strategy:
    stages: [{name: all}]
    maxFailures: 1
    onFailure: Halt
    timeout: 45m0s
    windows: [{cron: "0 22 * * 1-4", duration: 6h0m0s}]
    includeUnhealthy: true
    checks:
      - {name: smoke, job: {name: smoke}}
      - {name: up, http: {service: {namespace: shop, name: web, port: 8443, scheme: https, path: /health}}}
      - {name: own, prometheus: {service: {namespace: monitoring, name: prometheus}, query: up, min: 0.5}}
      - {name: central, prometheus: {url: "http://prometheus.example.com", query: up, max: 0.01}}
      - {name: compared, prometheus: {secretRef: {name: prometheus}, query: "up{cluster='${cluster}'}", max: 1.5, compare: Ratio}}
    notify: [{slack: {secretRef: {name: slack}}}, {teams: {secretRef: {name: teams}}}]
status:
  observedGeneration: 2
  conditions: [{type: Ready, status: "False", reason: Paused, message: paused, lastTransitionTime: "2027-01-01T12:00:00Z"}]
  phase: Paused
  message: paused
  current: {name: a123456789, versions: {kubernetesVersion: v1.33.5}, kubernetesVia: [v1.32.9]}
  offered: {name: abcdef0123, versions: {kubernetesVersion: v1.34.3}}
  healthySince: "2027-01-01T12:00:00Z"
  rollout: staging-2-9f2c
  clusters: {ready: 1, total: 2}
  differing: [{namespace: shop, name: follower, message: its record pins Kubernetes v1.32.9}]
  events: [{sequence: 1, time: "2027-01-01T12:00:00Z", type: Blocked, message: not published}]
---
apiVersion: slipway.dev/v1alpha1
kind: Channel
metadata: {name: prod, namespace: shop}
spec:
  follows: {channel: staging, namespace: slipway-system, after: 48h0m0s, approval: true}
  approved: abcdef0123
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: follower, namespace: shop}
spec:
  channel: {name: staging, namespace: slipway-system}
  template: {name: local}
  deletionPolicy: Protect
  assigned:
    channel: slipway-system/staging
    to: {platform: {name: stored, version: 1.1.0}, values: {replicas: 3}, kubernetesVersion: v1.34.3, template: {name: local, version: 1.0.0}}
    overrides: {}
---
apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: staging-2-9f2c, namespace: shop}
spec:
  selector: {}
  to: {kubernetesVersion: v1.34.3}
  onFailure: RollbackStage
  channel: {name: staging, current: {kubernetesVersion: v1.33.5}, tried: [{name: stored, version: 1.1.0}], catchUp: true, downgrade: true}
  notify: [{webhook: {secretRef: {name: hook}}}]
  abort: Supersede
status:
  events: [{sequence: 2, time: "2027-01-01T12:00:00Z", type: StagePassed, stage: canary, message: stage canary has passed with 1 cluster}]
---
apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: values, namespace: shop}
spec:
  selector: {}
  to: {values: {replicas: 3}}
  onFailure: RollbackStage
  retries: 1
