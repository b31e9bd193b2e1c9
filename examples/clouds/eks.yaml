# A cluster from examples/templates/eks.yaml and examples/platforms/cloud. Put in your own values first.
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop}
spec:
  template: {name: eks, version: 1.0.0}
  kubernetesVersion: v1.34.3
  nodePools:
    - {name: general, replicas: 2}
  variables:
    AWS_REGION: eu-west-1
    AWS_SSH_KEY_NAME: admin
    AWS_NODE_ROLE: shop-nodes
  platform: {name: cloud, version: 1.0.0, bundle: eks}
