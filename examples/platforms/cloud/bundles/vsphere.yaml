# The provider's template installs the cloud controller and the storage driver, with ClusterResourceSets.
releases:
  {{- include "cloud.network" . | nindent 2 }}
objects:
  {{- include "cloud.storageClass" "csi.vsphere.vmware.com" | nindent 2 }}
