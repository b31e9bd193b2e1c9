# A cluster from examples/templates/vsphere.yaml and examples/platforms/cloud. Put in your own values first.
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop}
spec:
  template: {name: vsphere, version: 1.0.0}
  kubernetesVersion: v1.34.3
  controlPlane: {replicas: 3}
  nodePools:
    - {name: general, replicas: 2}
  variables:
    CONTROL_PLANE_ENDPOINT_IP: 192.0.2.10
    VSPHERE_SERVER: vcenter.example.com
    VSPHERE_TLS_THUMBPRINT: "AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB"
    VSPHERE_DATACENTER: main
    VSPHERE_DATASTORE: fast
    VSPHERE_NETWORK: VM Network
    VSPHERE_FOLDER: shop
    VSPHERE_RESOURCE_POOL: shop
    VSPHERE_STORAGE_POLICY: standard
    VSPHERE_SSH_AUTHORIZED_KEY: ssh-ed25519 AAAA
  variablesFrom: [{secretRef: {name: vcenter}}] # VSPHERE_USERNAME and VSPHERE_PASSWORD
  platform: {name: cloud, version: 1.0.0, bundle: vsphere}
