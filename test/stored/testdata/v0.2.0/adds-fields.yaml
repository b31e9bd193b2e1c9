# A template with a variable that adds fields, and a record that sets it. Never edit this file to make a test pass.
apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: adds-fields-1.0.0}
spec:
  name: adds-fields
  version: 1.0.0
  format: Clusterctl
  variables: [{name: MORE, addsFields: true}]
  text: |
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    metadata: {name: "${CLUSTER_NAME}"}
    spec:
      clusterNetwork: {serviceDomain: cluster.local}
    ${MORE}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: adds-fields, namespace: shop, annotations: {slipway.dev/id: fghjklmnpqrstvwx}}
spec:
  template: {name: adds-fields, version: 1.0.0}
  kubernetesVersion: v1.34.3
  deletionPolicy: Protect
  variables: {MORE: "  paused: true"}
