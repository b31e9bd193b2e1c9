# Holds and approvals with their authors, a rollback, and a status with a failure. Never edit this file to make a test pass.
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: rolled-back, namespace: shop, annotations: {slipway.dev/id: bcdfghjklmnpqrst}}
spec:
  template: {name: aws, version: 1.1.0}
  kubernetesVersion: v1.34.3
  platform: {name: base, version: 1.3.0}
  deletionPolicy: Protect
  holds: [{step: ingress, by: oncall, since: "2026-01-02T03:04:05Z", until: "2026-01-02T05:04:05Z"}]
  assigned:
    to: {platform: {name: base, version: 1.2.0}}
    overrides: {platform: {name: base, version: 1.3.0}}
    rollback: true
    manual: {time: "2026-01-02T03:04:05Z", from: {platform: {name: base, version: 1.3.0}}}
    platform:
      to: {bundle: full, enable: [dns], disable: [logs], values: {replicas: 2}, overrides: {ingress: {version: 4.15.2}}}
      overrides: 0123456789abcdef01234567
    template: {variables: {REGION: eu-west-1}, overrides: 76543210fedcba9876543210}
status:
  lastChecked: "2026-01-02T03:04:05Z"
  failure: {attempts: 3, since: "2026-01-02T03:04:05Z", generation: 7, message: "ingress: timed out"}
  drift: {time: "2026-01-02T03:04:05Z", corrected: true, message: "Deployment shop/web: spec.replicas"}
---
apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: approved, namespace: shop, annotations: {slipway.dev/id: cdfghjklmnpqrstv}}
spec:
  selector: {}
  to: {platform: {name: base, version: 1.3.0}}
  onFailure: RollbackStage
  approved: [all]
  approvedBy: {all: oncall}
