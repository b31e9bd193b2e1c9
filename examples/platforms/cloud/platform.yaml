name: cloud
version: 1.0.0
description: A network, a cloud controller and a storage driver for each of examples/templates, where the template lacks one
kubernetes: ">= 1.33, < 1.35"

sources:
  - {name: cilium, url: "https://helm.cilium.io"}
  - {name: aws-ebs, url: "https://kubernetes-sigs.github.io/aws-ebs-csi-driver"}
  - {name: azure, url: "https://raw.githubusercontent.com/kubernetes-sigs/cloud-provider-azure/master/helm/repo"}
  - {name: azure-disk, url: "https://raw.githubusercontent.com/kubernetes-sigs/azuredisk-csi-driver/master/charts"}
