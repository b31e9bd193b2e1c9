# Settings for the Azure provider's own cluster-template.yaml, to go with the bundle azure of examples/platforms/cloud:
#
#   slipway template add azure --from cluster-template.yaml --with examples/templates/azure.yaml
#
# The provider chooses an image for each Kubernetes version. docs/reference/providers.md says what was run.
apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
spec:
  name: azure
  version: 1.0.0
  description: kubeadm on Azure, from the Azure provider's template
  variables:
  - name: AZURE_CLOUD_IDENTITY
    description: The resource ID of a managed identity with which the cloud controller and the disk driver may use the cluster's resource group.
  - name: POD_CIDR
    description: The address range of pods. It must not overlap the machines' network.

  # Each cluster gets its own AzureClusterIdentity, so that one can change without the others.
  fixed: {CLUSTER_IDENTITY_NAME: "${CLUSTER_NAME}"}

  patches:
  # The platform's network takes its address range from the Cluster.
  - target: {kind: Cluster}
    merge: |
      spec:
        clusterNetwork:
          pods:
            cidrBlocks: ["${POD_CIDR:=192.168.0.0/16}"]

  # The template names an identity of the provider's own tests.
  - target: {kind: AzureMachineTemplate, name: "*-control-plane"}
    merge: |
      spec: {template: {spec: {userAssignedIdentities: [{providerID: "azure://${AZURE_CLOUD_IDENTITY}"}]}}}

  # As written, a cluster in any namespace may use the identity.
  - target: {kind: AzureClusterIdentity}
    merge: |
      spec: {allowedNamespaces: {list: ["${NAMESPACE}"]}}
