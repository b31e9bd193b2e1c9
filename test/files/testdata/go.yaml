apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: "{{ .Name }}", labels: {team: shop}}
spec:
  infrastructureRef: {apiGroup: moon.example.com, kind: MoonCluster, name: "{{ .Name }}"}
  controlPlaneRef: {apiGroup: moon.example.com, kind: MoonControlPlane, name: "{{ .Name }}"}
---
apiVersion: moon.example.com/v1
kind: MoonCluster
metadata: {name: "{{ .Name }}"}
spec:
  region: north
---
apiVersion: moon.example.com/v1
kind: MoonControlPlane
metadata: {name: "{{ .Name }}"}
spec:
  version: "{{ .KubernetesVersion }}"
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: moon.example.com, kind: MoonMachineTemplate, name: "{{ .Name }}"}
---
apiVersion: moon.example.com/v1
kind: MoonMachineTemplate
metadata: {name: "{{ .Name }}"}
spec:
  template:
    spec:
      script: |
        echo Grüße
        echo {{ .Name }}
