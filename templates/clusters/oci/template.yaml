apiVersion: slipway.dev/v1alpha1
kind: ClusterTemplate
spec:
  name: oci
  version: 1.0.0
  description: A kubeadm cluster on Oracle Cloud Infrastructure, in a new or an existing network
  format: Go
  variables:
  - name: OCI_COMPARTMENT_ID
    description: The OCID of the compartment that holds the cluster.
    required: true
  - name: OCI_IMAGE_ID
    description: The OCID of an image that has kubeadm at the record's Kubernetes version.
    required: true
  - name: OCI_REGION
    description: The region. The default is that of the provider's credentials.
  - name: OCI_IDENTITY
    description: An OCIClusterIdentity in the record's namespace. The default is the provider's own credentials.
  - name: OCI_SSH_KEY
    description: A public key that may log in to the machines.
  - name: OCI_SHAPE
    description: The machines' shape, which must be a flexible one.
    default: VM.Standard.E5.Flex
  - name: OCI_OCPUS
    description: The number of OCPUs of a machine.
    default: "2"
  - name: OCI_MEMORY_GB
    description: The memory of a machine, in gigabytes.
    default: "16"
  - name: OCI_BOOT_VOLUME_GB
    description: The size of a machine's boot volume, in gigabytes.
    default: "100"
  - name: OCI_VCN_ID
    description: The OCID of an existing network. Without it the provider makes one.
  - name: OCI_CONTROL_PLANE_SUBNET_ID
    description: With OCI_VCN_ID, the subnet of the control plane's machines and its endpoint.
  - name: OCI_WORKER_SUBNET_ID
    description: With OCI_VCN_ID, the subnet of the workers.
  - name: OCI_LOAD_BALANCER_SUBNET_ID
    description: With OCI_VCN_ID, the subnet of Services' load balancers. The default is the workers'.
  - name: POD_CIDR
    description: The address range of pods.
    default: 10.244.0.0/16
  - name: SERVICE_CIDR
    description: The address range of Services.
    default: 10.96.0.0/12
