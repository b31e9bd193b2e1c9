# A cluster that behaves as one of EKS does, with an add-on in a ClusterResourceSet. Its MachinePool has no version.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: "${CLUSTER_NAME}", labels: {addons: "${CLUSTER_NAME}"}}
spec:
  infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalCluster, name: "${CLUSTER_NAME}"}
  controlPlaneRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalControlPlane, name: "${CLUSTER_NAME}"}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalCluster
metadata: {name: "${CLUSTER_NAME}"}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalControlPlane
metadata: {name: "${CLUSTER_NAME}"}
spec: {version: "${KUBERNETES_VERSION}", tokenLifetime: "${TOKEN_LIFETIME:=0}"}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata: {name: "${CLUSTER_NAME}-pool"}
spec:
  clusterName: "${CLUSTER_NAME}"
  template:
    spec:
      clusterName: "${CLUSTER_NAME}"
      bootstrap: {dataSecretName: ""}
      infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalMachinePool, name: "${CLUSTER_NAME}-pool"}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalMachinePool
metadata: {name: "${CLUSTER_NAME}-pool"}
spec:
  instanceType: "${INSTANCE_TYPE:=small}"
  diskSize: ${DISK_SIZE:=20}
  scaling: {minSize: 1, maxSize: 1}
  replaceTime: 2s
---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  name: "${CLUSTER_NAME}"
  annotations: {slipway.dev/apply-once: "${APPLY_ONCE:=false}"}
spec:
  clusterSelector: {matchLabels: {addons: "${CLUSTER_NAME}"}}
  resources: [{kind: Secret, name: "${CLUSTER_NAME}-addons"}]
---
apiVersion: v1
kind: Secret
metadata: {name: "${CLUSTER_NAME}-addons"}
type: addons.cluster.x-k8s.io/resource-set
stringData:
  login.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: login, namespace: default}, data: {password: "${PASSWORD:=first}"}}
  network.yaml: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: network, namespace: kube-system}
    spec:
      selector: {matchLabels: {app: network}}
      template:
        metadata: {labels: {app: network}}
        spec: {hostNetwork: true, tolerations: [{operator: Exists}], containers: [{name: agent, image: "network:1"}]}
