apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: moon-1.1.0}
spec:
  name: moon
  version: 1.1.0
  description: A made-up provider
  namespaces: [shop]
  format: Clusterctl
  variables:
    - {name: REGION, description: Where it runs, required: true}
    - {name: SIZE, default: small}
    - {name: TOKEN, secret: true}
  workers: [md-0]
  fixed: {ZONE: "${NAMESPACE}-a"}
  perVersion: {v1.34: {IMAGE: linux-34}}
  patches:
    - {target: {kind: MoonMachineTemplate, name: "*-md-0"}, when: REGION, merge: "spec: {template: {spec: {spot: true}}}"}
    - {target: {kind: MoonCluster}, json: "[{op: add, path: /spec/tags/team, value: '${NAMESPACE}'}]"}
    - {target: {kind: MoonIdentity}, rename: "${CLUSTER_NAME}-identity"}
    - {target: {kind: MoonExtra}, drop: true}
    - {add: "{apiVersion: v1, kind: ConfigMap, metadata: {name: '${CLUSTER_NAME}-notes', namespace: moon-system}}"}
  outside: [{kind: ConfigMap, name: "${CLUSTER_NAME}-*", namespace: moon-system}]
  text: |
    apiVersion: cluster.x-k8s.io/v1beta1
    kind: Cluster
    metadata: {name: "${CLUSTER_NAME}"}
    spec:
      infrastructureRef: {apiVersion: moon.example.com/v1, kind: MoonCluster, name: "${CLUSTER_NAME}"}
      controlPlaneRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta1, kind: KubeadmControlPlane, name: "${CLUSTER_NAME}"}
    ---
    apiVersion: moon.example.com/v1
    kind: MoonCluster
    metadata: {name: "${CLUSTER_NAME}"}
    spec: {region: "${REGION}", zone: "${ZONE}"}
    ---
    apiVersion: moon.example.com/v1
    kind: MoonIdentity
    metadata: {name: identity}
    spec: {token: "${TOKEN}"}
    ---
    apiVersion: moon.example.com/v1
    kind: MoonExtra
    metadata: {name: "${CLUSTER_NAME}"}
    ---
    apiVersion: controlplane.cluster.x-k8s.io/v1beta1
    kind: KubeadmControlPlane
    metadata: {name: "${CLUSTER_NAME}"}
    spec:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
      version: ${KUBERNETES_VERSION}
      kubeadmConfigSpec: {preKubeadmCommands: ["echo ${REGION}"]}
      machineTemplate:
        infrastructureRef: {apiVersion: moon.example.com/v1, kind: MoonMachineTemplate, name: "${CLUSTER_NAME}-control-plane"}
    ---
    apiVersion: moon.example.com/v1
    kind: MoonMachineTemplate
    metadata: {name: "${CLUSTER_NAME}-control-plane"}
    spec: {template: {spec: {size: "${SIZE}", image: "${IMAGE}"}}}
    ---
    apiVersion: cluster.x-k8s.io/v1beta1
    kind: MachineDeployment
    metadata: {name: "${CLUSTER_NAME}-md-0"}
    spec:
      clusterName: ${CLUSTER_NAME}
      replicas: ${WORKER_MACHINE_COUNT}
      template:
        spec:
          version: ${KUBERNETES_VERSION}
          bootstrap:
            configRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta1, kind: KubeadmConfigTemplate, name: "${CLUSTER_NAME}-md-0"}
          infrastructureRef: {apiVersion: moon.example.com/v1, kind: MoonMachineTemplate, name: "${CLUSTER_NAME}-md-0"}
    ---
    apiVersion: moon.example.com/v1
    kind: MoonMachineTemplate
    metadata: {name: "${CLUSTER_NAME}-md-0"}
    spec:
      template:
        spec:
          size: ${SIZE}
          image: ${IMAGE}
          diskGiB: ${DISK:=40}
    ---
    apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
    kind: KubeadmConfigTemplate
    metadata: {name: "${CLUSTER_NAME}-md-0"}
    spec: {template: {spec: {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {node-labels: os=linux}}}}}}
---
apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: packed-1.0.0}
spec:
  name: packed
  version: 1.0.0
  format: Go
  compressed: H4sIAAAAAAACA51Sy07DMBC8+ytWOddBcEK5gsQBtaoAcXfTTTGNvcaxS5DJv2O3blW15VF8SbS7MzuesTDyGW0nSVdQt75zaMueL6+7UtLF6nKGTlyxpdTzCm42baZibS6cqCBoobCCIgQoJ/EXhqEYWGewrhiA1I0VnbO+dt7iAzYRIIy8s+RNBYpIl9gLZVosa1Ij2GwZx3reNIKT/JxzJvZkHzJF2eyI62+qIVhcrEl3zU/wxqCN3zdPLg0PLAQOsoFyStTGwpGiX4wci/pFarxF09KHQu1+FsffyS4j9Z61ecHk+CKx6TA6IRymQYAtJJ3VVuAacu9naDU67LLwjE9nRuRidCIGFZKwR6wtus2+V5J6yHP/zzib8JTFnsp67+LnZX7AfZ69EHYGQsgVqcQiwVqpfc8j2FmpphYb2UOxKr7xcvtUUM/TK/kCEy+7BmsDAAA=
