# A ClusterClass with a hosted control plane, and a cluster of that class.
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalClusterTemplate
metadata:
  name: class
spec:
  template: {spec: {podStartup: 0s}}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalControlPlaneTemplate
metadata:
  name: class
spec:
  template: {spec: {}}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalMachineTemplate
metadata:
  name: class
spec:
  template: {spec: {image: linux}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: class
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs: [{name: node-labels, value: pool=workers}]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: class
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1, kind: LocalClusterTemplate, name: class}
  controlPlane:
    templateRef: {apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1, kind: LocalControlPlaneTemplate, name: class}
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: class}
        infrastructure:
          templateRef: {apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1, kind: LocalMachineTemplate, name: class}
  variables:
    - name: image
      required: true
      schema: {openAPIV3Schema: {type: string}}
  patches:
    - name: image
      definitions:
        - selector:
            apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
            kind: LocalMachineTemplate
            matchResources: {machineDeploymentClass: {names: [worker]}}
          jsonPatches: [{op: replace, path: /spec/template/spec/image, valueFrom: {variable: image}}]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: class
spec:
  topology:
    classRef: {name: class}
    version: v1.34.3
    variables: [{name: image, value: linux}]
    workers:
      machineDeployments: [{class: worker, name: workers, replicas: 1}]
