apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata:
  name: real
  namespace: default
spec:
  template: {name: local-real, version: 1.0.0}
  kubernetesVersion: v1.34.3
  controlPlane: {replicas: 1}
  nodePools:
    - {name: general, replicas: 2}
  platform:
    name: real # examples/platforms/real
    version: 1.0.0
    values:
      greeting: Hello from Slipway
  imagePullSecrets:
    - name: sandbox-registry # The sandbox makes this one, for its private registry.
