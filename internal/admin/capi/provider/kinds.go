package provider

const (
	instanceType = "node.kubernetes.io/instance-type"

	azureVolumes = "Azure deletes the cluster's resource group with the disks in it"
)

var (
	awsVolumes = []string{"spec.awsLaunchTemplate.rootVolume", "spec.awsLaunchTemplate.nonRootVolumes"}
	awsMachine = []string{"spec.awsLaunchTemplate.ami", "spec.awsLaunchTemplate.instanceType"}
)

// kinds was checked against the source of the providers, at the versions that docs/reference/providers.md gives.
var kinds = map[string]Kind{
	// Bootstrap providers.
	"KubeadmConfig": {
		Labels: Field{"spec.joinConfiguration.nodeRegistration.kubeletExtraArgs", KubeletArgs},
		Taints: Field{"spec.joinConfiguration.nodeRegistration.taints", Plain},
	},
	"RKE2Config":    {Labels: Field{"spec.agentConfig.nodeLabels", Strings}, Taints: Field{"spec.agentConfig.nodeTaints", Strings}},
	"KThreesConfig": {Labels: Field{"spec.agentConfig.nodeLabels", Strings}, Taints: Field{"spec.agentConfig.nodeTaints", Strings}},

	// AWS.
	"EKSConfig":              {Labels: Field{"spec.kubeletExtraArgs", KubeletArgs}, Taints: Field{"spec.kubeletExtraArgs", KubeletArgs}},
	"NodeadmConfig":          {Labels: Field{"spec.kubelet.flags", KubeletFlags}, Taints: Field{"spec.kubelet.flags", KubeletFlags}},
	"AWSManagedControlPlane": {ChoosesPatch: true, UserKubeconfig: "-user-kubeconfig"},
	"AWSMachinePool": {
		Scaling:    Scaling{Min: "spec.minSize", Max: "spec.maxSize", Always: true},
		NoMachines: true, DefersBootstrap: true, Deferred: awsVolumes, ReplacedBy: awsMachine,
		Shape: []NodeLabel{{Key: instanceType, Path: "spec.awsLaunchTemplate.instanceType", Unless: "spec.mixedInstancesPolicy"}},
	},
	"AWSManagedMachinePool": {
		Labels: Field{"spec.labels", Plain}, Taints: Field{"spec.taints", Hyphenated},
		Scaling: Scaling{Min: "spec.scaling.minSize", Max: "spec.scaling.maxSize", Always: true},
		Managed: true, NoMachines: true, Ignored: []string{"spec.instanceType"}, Deferred: awsVolumes, ReplacedBy: awsMachine,
		Shape: []NodeLabel{
			{Key: instanceType, Path: "spec.instanceType"},
			{Key: instanceType, Path: "spec.awsLaunchTemplate.instanceType"},
			{Key: "eks.amazonaws.com/sourceLaunchTemplateVersion", Path: "status.launchTemplateVersion"},
		},
	},
	"ROSACluster":     {DestroysVolumes: "ROSA deletes the cluster's volume claims and their disks"},
	"ROSAMachinePool": {Scaling: Scaling{Min: "spec.autoscaling.minReplicas", Max: "spec.autoscaling.maxReplicas"}},

	// Azure.
	"AzureCluster":             {DestroysVolumes: azureVolumes},
	"AzureManagedCluster":      {DestroysVolumes: azureVolumes},
	"AzureASOManagedCluster":   {DestroysVolumes: azureVolumes},
	"AzureManagedControlPlane": {UserKubeconfig: "-kubeconfig-user"},
	"AzureMachinePool":         {Shape: []NodeLabel{{Key: instanceType, Path: "spec.template.vmSize"}}},
	"AzureManagedMachinePool": {
		Labels: Field{"spec.nodeLabels", Plain}, Taints: Field{"spec.taints", WithValues},
		Scaling: Scaling{Min: "spec.scaling.minSize", Max: "spec.scaling.maxSize"},
		Managed: true, NoMachines: true,
	},
	"AzureASOManagedMachinePool": {
		Resource: "ManagedClustersAgentPool",
		Labels:   Field{"spec.nodeLabels", Plain}, Taints: Field{"spec.nodeTaints", Strings},
		Scaling: Scaling{Min: "spec.minCount", Max: "spec.maxCount", Switch: "spec.enableAutoScaling"},
		Managed: true, NoMachines: true,
	},

	// Google.
	"GCPManagedControlPlane": {UserKubeconfig: "-user-kubeconfig"},
	"GCPManagedMachinePool": {
		Labels: Field{"spec.kubernetesLabels", Plain}, Taints: Field{"spec.kubernetesTaints", WithValues},
		Scaling: Scaling{
			Min: "spec.scaling.minCount", Max: "spec.scaling.maxCount", Switch: "spec.scaling.enableAutoscaling", OnByDefault: true,
		},
		Managed: true, NoMachines: true,
	},

	// Oracle.
	"OCIVirtualMachinePool": {Labels: Field{"spec.initialVirtualNodeLabels", WithValues}, Taints: Field{"spec.taints", Plain}},
	"OCIManagedMachinePool": {
		Labels:        Field{"spec.initialNodeLabels", WithValues},
		Ignored:       []string{"spec.version", "spec.nodeShape", "spec.nodeShapeConfig", "spec.nodeSourceViaImage", "spec.initialNodeLabels"},
		IgnoredUnless: "spec.nodePoolCyclingDetails.isNodeCyclingEnabled",
	},

	// The sandbox's, which behave as those of EKS do.
	"LocalControlPlane": {UserKubeconfig: "-user-kubeconfig"},
	"LocalMachinePool": {
		Labels: Field{"spec.labels", Plain}, Taints: Field{"spec.taints", Plain},
		Scaling: Scaling{Min: "spec.scaling.minSize", Max: "spec.scaling.maxSize", Always: true},
		Managed: true, NoMachines: true, Ignored: []string{"spec.diskSize"},
		Shape: []NodeLabel{{Key: instanceType, Path: "spec.instanceType"}},
	},
}
