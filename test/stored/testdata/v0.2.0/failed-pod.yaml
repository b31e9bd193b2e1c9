# A status that names a failed pod. Never edit this file to make a test pass.
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: failed-pod, namespace: shop, annotations: {slipway.dev/id: dfghjklmnpqrstvw}}
spec:
  template: {name: aws, version: 1.1.0}
  kubernetesVersion: v1.34.3
  deletionPolicy: Protect
status:
  unfinished: [{name: seed, state: Failed, message: "Job shop/seed: failed", failedPod: shop/seed-b2xkq}]
