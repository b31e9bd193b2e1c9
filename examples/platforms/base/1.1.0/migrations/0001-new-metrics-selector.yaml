version: 1.1.0
description: >
  metrics-server's pods get another name label, and Kubernetes refuses to change a Deployment's selector.
  So the Deployment is deleted, and the upgrade makes it again.

# Each selector matches only the Deployment that is being left behind, so running an action twice is safe.
up:
  - delete:
      apiVersion: apps/v1
      kind: Deployment
      namespace: metrics-server
      selector: app.kubernetes.io/name=metrics-server

down:
  - delete:
      apiVersion: apps/v1
      kind: Deployment
      namespace: metrics-server
      selector: app.kubernetes.io/name=resource-metrics
