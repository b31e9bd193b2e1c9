{{/* Cilium gives each node its part of the cluster's pod range itself, since Azure's template turns Kubernetes' allocation off. */}}
{{- define "cloud.network" -}}
- name: cilium
  source: cilium
  chart: cilium
  version: 1.19.x
  namespace: cilium
  privileged: true
  bootstrap: true
  timeout: 10m
  values:
    ipam: {operator: {clusterPoolIPv4PodCIDRList: {{ toJson .Cluster.PodCIDRs }} }}
    operator: {replicas: 1}
    hubble: {enabled: false}
{{- end }}

{{/* The default StorageClass. It takes the name of a CSI driver. */}}
{{- define "cloud.storageClass" -}}
- name: storage-class
  manifests:
    - apiVersion: storage.k8s.io/v1
      kind: StorageClass
      metadata:
        name: default
        annotations: {storageclass.kubernetes.io/is-default-class: "true"}
      provisioner: {{ . }}
      volumeBindingMode: WaitForFirstConsumer
      allowVolumeExpansion: true
{{- end }}
