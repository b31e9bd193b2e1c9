apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
spec:
  name: local-hosted
  version: 1.0.0
  description: A sandbox cluster with a hosted control plane, the quickest to make
  format: Go
  variables:
  - name: IMAGE
    description: The machines' image. Any name will do, but "broken" never boots.
    default: linux
  - name: BOOT_TIME
    description: How long a machine takes to boot.
    default: 0s
  - name: POD_STARTUP
    description: How long a pod takes to become ready.
    default: 0s
  - name: EXTERNAL_CLOUD_PROVIDER
    description: With true, Nodes are tainted until a cloud controller runs.
    default: "false"
  - name: POD_CIDR
    description: The address range of pods.
    default: 10.244.0.0/16
  - name: SERVICE_CIDR
    description: The address range of Services.
    default: 10.96.0.0/12
