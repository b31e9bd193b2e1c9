# A hosted control plane and one worker, which is tainted until a cloud controller runs.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: hosted
spec:
  clusterNetwork:
    pods: {cidrBlocks: [10.244.0.0/16]}
    services: {cidrBlocks: [10.96.0.0/12]}
  infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalCluster, name: hosted}
  controlPlaneRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalControlPlane, name: hosted}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalCluster
metadata:
  name: hosted
spec:
  externalCloudProvider: true
  podStartup: 0s
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalMachineTemplate
metadata:
  name: hosted
spec:
  template:
    spec: {image: linux, bootTime: 500ms}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalControlPlane
metadata:
  name: hosted
spec:
  version: v1.33.5
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: hosted-workers
spec:
  clusterName: hosted
  replicas: 1
  selector: {}
  template:
    spec:
      clusterName: hosted
      version: v1.33.5
      bootstrap:
        configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: hosted-workers}
      infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalMachineTemplate, name: hosted}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: hosted-workers
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs: [{name: node-labels, value: pool=workers}]
          taints: [{key: pool, value: workers, effect: PreferNoSchedule}]
