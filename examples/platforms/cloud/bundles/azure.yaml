releases:
  # A Node needs both the network and the cloud controller, so neither depends on the other.
  {{- include "cloud.network" . | nindent 2 }}
  - name: cloud-provider-azure
    source: azure
    chart: cloud-provider-azure
    version: 1.34.x
    namespace: kube-system
    bootstrap: true
    timeout: 10m
    values:
      infra: {clusterName: {{ quote .Cluster.Name }} }
      # Cilium allocates the pods' addresses, and carries their traffic in a tunnel.
      cloudControllerManager: {allocateNodeCidrs: "false", configureCloudRoutes: "false"}
  - name: azuredisk-csi-driver
    source: azure-disk
    chart: azuredisk-csi-driver
    version: 1.34.x
    namespace: kube-system
    values:
      # Only the control plane's machines have the managed identity.
      controller: {replicas: 1, runOnControlPlane: true}
      windows: {enabled: false}
objects:
  {{- include "cloud.storageClass" "disk.csi.azure.com" | nindent 2 }}
