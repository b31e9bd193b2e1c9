apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: "${CLUSTER_NAME}", labels: {team: shop}}
spec:
  infrastructureRef: {apiGroup: moon.example.com, kind: MoonCluster, name: "${CLUSTER_NAME}"}
  controlPlaneRef: {apiGroup: moon.example.com, kind: MoonControlPlane, name: "${CLUSTER_NAME}"}
---
apiVersion: moon.example.com/v1
kind: MoonCluster
metadata: {name: "${CLUSTER_NAME}"}
spec:
  region: "${REGION:=north}"
---
apiVersion: moon.example.com/v1
kind: MoonControlPlane
metadata: {name: "${CLUSTER_NAME}"}
spec:
  version: "${KUBERNETES_VERSION}"
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: moon.example.com, kind: MoonMachineTemplate, name: "${CLUSTER_NAME}"}
---
apiVersion: moon.example.com/v1
kind: MoonMachineTemplate
metadata: {name: "${CLUSTER_NAME}"}
spec:
  template:
    spec:
      script: |
        echo Grüße
        echo ${CLUSTER_NAME}
