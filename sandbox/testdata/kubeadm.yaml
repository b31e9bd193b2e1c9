# One control plane machine and two workers. Nodes stay NotReady until network.yaml is applied to the new cluster.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: kubeadm
spec:
  clusterNetwork:
    pods: {cidrBlocks: [10.244.0.0/16]}
    services: {cidrBlocks: [10.96.0.0/12]}
  infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalCluster, name: kubeadm}
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: kubeadm}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalCluster
metadata:
  name: kubeadm
spec:
  externalCloudProvider: false
  podStartup: 0s
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalMachineTemplate
metadata:
  name: kubeadm
spec:
  template:
    spec: {image: linux, bootTime: 500ms}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: kubeadm
  annotations:
    controlplane.cluster.x-k8s.io/skip-coredns: ""
    controlplane.cluster.x-k8s.io/skip-kube-proxy: ""
spec:
  replicas: 1
  version: v1.33.5
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalMachineTemplate, name: kubeadm}
  kubeadmConfigSpec:
    clusterConfiguration:
      # Calling etcd external stops KubeadmControlPlane from looking for it in pods. Nothing reads these values.
      etcd:
        external:
          endpoints: ["https://etcd.sandbox.invalid:2379"]
          caFile: /etc/kubernetes/pki/etcd/ca.crt
          certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
          keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: kubeadm-workers
spec:
  clusterName: kubeadm
  replicas: 2
  selector: {}
  template:
    spec:
      clusterName: kubeadm
      version: v1.33.5
      bootstrap:
        configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: kubeadm-workers}
      infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalMachineTemplate, name: kubeadm}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: kubeadm-workers
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs: [{name: node-labels, value: pool=workers}]
          taints: [{key: pool, value: workers, effect: PreferNoSchedule}]
