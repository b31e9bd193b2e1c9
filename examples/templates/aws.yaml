# Settings for the AWS provider's own cluster-template.yaml, to go with the bundle aws of examples/platforms/cloud:
#
#   slipway template add aws --from cluster-template.yaml --with examples/templates/aws.yaml
#
# The template brings the cloud controller and the storage driver. docs/reference/providers.md says what was run.
apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
spec:
  name: aws
  version: 1.0.0
  description: kubeadm on EC2, from the AWS provider's template
  variables:
  - name: AWS_AMI_ID
    description: An AMI in the cluster's region that has kubeadm at the record's Kubernetes version.
  - name: POD_CIDR
    description: The address range of pods. It must not overlap the machines' network.
  - name: REGISTRY_MIRROR
    description: The URL of a registry to try first for every image.
  - name: REGISTRY_CA
    description: The PEM certificate of a private CA for the machines to trust.

  # Made-up IDs: put in those of your own images. An upgrade then changes the image with the version.
  perVersion:
    v1.33.5: {AWS_AMI_ID: ami-00000000000001335}
    v1.34.3: {AWS_AMI_ID: ami-00000000000001343}

  patches:
  # The platform's network takes its address range from the Cluster.
  - target: {kind: Cluster}
    merge: |
      spec:
        clusterNetwork:
          pods:
            cidrBlocks: ["${POD_CIDR:=192.168.0.0/16}"]

  - target: {kind: AWSMachineTemplate}
    merge: |
      spec: {template: {spec: {ami: {id: "${AWS_AMI_ID}"}}}}

  # The provider's security groups are open for Calico. These are Cilium's VXLAN and health checks.
  - target: {kind: AWSCluster}
    merge: |
      spec:
        network:
          cni:
            cniIngressRules:
            - {description: Cilium VXLAN, protocol: udp, fromPort: 8472, toPort: 8472}
            - {description: Cilium health, protocol: tcp, fromPort: 4240, toPort: 4240}
            - {description: Cilium health ICMP, protocol: icmp, fromPort: -1, toPort: -1}

  # The add-ons have fixed names, and select every cluster in the namespace. Each cluster gets its own, so that one can
  # change without the others.
  - {target: {kind: ClusterResourceSet, name: crs-ccm}, rename: "${CLUSTER_NAME}-ccm"}
  - {target: {kind: ClusterResourceSet, name: crs-csi}, rename: "${CLUSTER_NAME}-csi"}
  - {target: {kind: ConfigMap, name: cloud-controller-manager-addon}, rename: "${CLUSTER_NAME}-ccm"}
  - {target: {kind: ConfigMap, name: aws-ebs-csi-driver-addon}, rename: "${CLUSTER_NAME}-csi"}
  - target: {kind: Cluster}
    merge: |
      metadata: {labels: {cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"}}
  - target: {kind: ClusterResourceSet}
    merge: |
      spec: {clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"}}}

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
