# A cluster from examples/templates/aws.yaml and examples/platforms/cloud. Put in your own values first.
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop}
spec:
  template: {name: aws, version: 1.0.0}
  kubernetesVersion: v1.34.3
  controlPlane: {replicas: 3}
  nodePools:
    - {name: general, replicas: 2}
  variables:
    AWS_REGION: eu-west-1
    AWS_SSH_KEY_NAME: admin
    AWS_CONTROL_PLANE_MACHINE_TYPE: m6i.large
    AWS_NODE_MACHINE_TYPE: m6i.large
    KUBERNETES_AWS_CCM_VERSION: v1.34.0
  platform: {name: cloud, version: 1.0.0, bundle: aws}
