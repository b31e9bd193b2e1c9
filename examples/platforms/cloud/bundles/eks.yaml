# EKS has the network and the cloud controller.
releases:
  - name: aws-ebs-csi-driver
    source: aws-ebs
    chart: aws-ebs-csi-driver
    version: 2.x
    namespace: kube-system
objects:
  {{- include "cloud.storageClass" "ebs.csi.aws.com" | nindent 2 }}
