apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
spec:
  name: local-real
  version: 1.0.0
  description: A sandbox cluster that kubeadm boots, for "slipway sandbox up --real"
  format: Go
  variables:
  - name: POD_CIDR
    description: The address range of pods.
    default: 10.244.0.0/16
  - name: SERVICE_CIDR
    description: The address range of Services.
    default: 10.96.0.0/12
