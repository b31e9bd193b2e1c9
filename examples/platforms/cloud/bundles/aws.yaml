# The provider's template installs the cloud controller and the storage driver, with ClusterResourceSets.
releases:
  {{- include "cloud.network" . | nindent 2 }}
objects:
  {{- include "cloud.storageClass" "ebs.csi.aws.com" | nindent 2 }}
