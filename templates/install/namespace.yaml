apiVersion: v1
kind: Namespace
metadata:
  name: slipway-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
