# Settings for the vSphere provider's own cluster-template.yaml, to go with the bundle vsphere of examples/platforms/cloud:
#
#   slipway template add vsphere --from cluster-template.yaml --with examples/templates/vsphere.yaml
#
# The template brings the cloud controller and the storage driver. docs/reference/providers.md says what was run.
apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
spec:
  name: vsphere
  version: 1.0.0
  description: kubeadm on vSphere, from the vSphere provider's template
  variables:
  - name: VSPHERE_TEMPLATE
    description: The VM template to clone. The default goes with the Kubernetes version.
  - name: VSPHERE_USERNAME
    secret: true
  - name: POD_CIDR
    description: The address range of pods. It must not overlap the machines' network.
  - name: REGISTRY_MIRROR
    description: The URL of a registry to try first for every image.
  - name: REGISTRY_CA
    description: The PEM certificate of a private CA for the machines to trust.

  # Put in the names of your own VM templates. An upgrade then changes the image with the version.
  perVersion:
    v1.33: {VSPHERE_TEMPLATE: "ubuntu-2404-kube-${KUBERNETES_VERSION}", CPI_IMAGE_K8S_VERSION: v1.33.0}
    v1.34: {VSPHERE_TEMPLATE: "ubuntu-2404-kube-${KUBERNETES_VERSION}", CPI_IMAGE_K8S_VERSION: v1.34.0}

  patches:
  # The platform's network takes its address range from the Cluster.
  - target: {kind: Cluster}
    merge: |
      spec:
        clusterNetwork:
          pods:
            cidrBlocks: ["${POD_CIDR:=192.168.0.0/16}"]

  # The add-ons and their credentials have fixed names, so that two clusters in a namespace would share them.
  - {target: {kind: Secret, name: vsphere-config-secret}, rename: "${CLUSTER_NAME}-csi-config"}
  - {target: {kind: Secret, name: cloud-provider-vsphere-credentials}, rename: "${CLUSTER_NAME}-cpi-credentials"}
  - {target: {kind: ConfigMap, name: csi-manifests}, rename: "${CLUSTER_NAME}-csi"}
  - {target: {kind: ConfigMap, name: cpi-manifests}, rename: "${CLUSTER_NAME}-cpi"}

  # A registry mirror and its CA, for an Ubuntu or Debian image whose containerd reads /etc/containerd/certs.d.
  - target: {kind: KubeadmControlPlane}
    when: REGISTRY_MIRROR
    json: |
      - op: add
        path: /spec/kubeadmConfigSpec/files/-
        value:
          path: /etc/containerd/certs.d/_default/hosts.toml
          content: |
            [host."${REGISTRY_MIRROR}"]
            capabilities = ["pull", "resolve"]
  - target: {kind: KubeadmControlPlane}
    when: REGISTRY_CA
    json: |
      - op: add
        path: /spec/kubeadmConfigSpec/files/-
        value:
          path: /usr/local/share/ca-certificates/registry.crt
          content: "${REGISTRY_CA}"
      - op: add
        path: /spec/kubeadmConfigSpec/preKubeadmCommands/-
        value: update-ca-certificates && systemctl restart containerd
  - target: {kind: KubeadmConfigTemplate}
    when: REGISTRY_MIRROR
    json: |
      - op: add
        path: /spec/template/spec/files/-
        value:
          path: /etc/containerd/certs.d/_default/hosts.toml
          content: |
            [host."${REGISTRY_MIRROR}"]
            capabilities = ["pull", "resolve"]
  - target: {kind: KubeadmConfigTemplate}
    when: REGISTRY_CA
    json: |
      - op: add
        path: /spec/template/spec/files/-
        value:
          path: /usr/local/share/ca-certificates/registry.crt
          content: "${REGISTRY_CA}"
      - op: add
        path: /spec/template/spec/preKubeadmCommands/-
        value: update-ca-certificates && systemctl restart containerd
