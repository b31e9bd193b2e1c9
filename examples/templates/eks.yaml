# Settings for the AWS provider's own cluster-template-eks-managedmachinepool.yaml, to go with the bundle eks of examples/platforms/cloud:
#
#   slipway template add eks --from cluster-template-eks-managedmachinepool.yaml --with examples/templates/eks.yaml
#
# EKS brings the network and the cloud controller. docs/reference/providers.md says what was run.
apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
spec:
  name: eks
  version: 1.0.0
  description: EKS with managed node groups, from the AWS provider's template
  variables:
  - name: AWS_NODE_MACHINE_TYPE
    description: The instance type of a pool. EKS cannot change it, so give the pool a new name with it.
    default: m6i.large
  - name: AWS_NODE_ROLE
    description: An IAM role for the nodes, with EKS's policies for them and AmazonEBSCSIDriverPolicy.

  patches:
  - target: {kind: AWSManagedMachinePool}
    merge: |
      spec:
        amiType: AL2023_x86_64_STANDARD
        instanceType: "${AWS_NODE_MACHINE_TYPE}"
        roleName: "${AWS_NODE_ROLE}"
