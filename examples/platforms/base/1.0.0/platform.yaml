name: base
version: 1.0.0
description: Cilium, cert-manager and metrics-server
kubernetes: ">= 1.31"
defaultBundle: full
allowOverrides: true

sources:
  - {name: cilium, url: "https://helm.cilium.io"}
  - {name: jetstack, url: "https://charts.jetstack.io"}
  - {name: metrics-server, url: "https://kubernetes-sigs.github.io/metrics-server"}

values:
  kubeletInsecureTLS: false

schema:
  type: object
  additionalProperties: false
  properties:
    kubeletInsecureTLS:
      type: boolean
      description: Let metrics-server trust kubelets whose certificates are self-signed, as kubeadm's are by default
