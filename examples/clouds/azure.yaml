# A cluster from examples/templates/azure.yaml and examples/platforms/cloud. Put in your own values first.
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop}
spec:
  template: {name: azure, version: 1.0.0}
  kubernetesVersion: v1.34.3
  controlPlane: {replicas: 3}
  nodePools:
    - {name: general, replicas: 2}
  variables:
    AZURE_LOCATION: westeurope
    AZURE_SUBSCRIPTION_ID: 00000000-0000-4000-8000-000000000000
    AZURE_TENANT_ID: 00000000-0000-4000-8000-000000000000
    AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY: 00000000-0000-4000-8000-000000000000
    AZURE_CLOUD_IDENTITY: /subscriptions/00000000-0000-4000-8000-000000000000/resourceGroups/identities/providers/Microsoft.ManagedIdentity/userAssignedIdentities/shop
    AZURE_CONTROL_PLANE_MACHINE_TYPE: Standard_D2s_v5
    AZURE_NODE_MACHINE_TYPE: Standard_D2s_v5
  platform: {name: cloud, version: 1.0.0, bundle: azure}
