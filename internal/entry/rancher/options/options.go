// Package options turns the options of a cluster in Rancher into its record.
package options

import (
	"cmp"
	"time"

	"github.com/rancher/kontainer-engine/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// The options that are read by name.
const (
	Namespace      = "namespace"
	RecordName     = "recordName"
	WaitSeconds    = "waitSeconds"
	revisionOption = "revision"
	poolsOption    = "nodePools"
	labelsOption   = "recordLabels" // Rancher rewrites a map called "labels".
)

// option is one field of Rancher's cluster configuration. Names are camelCase, which Rancher passes on unchanged.
// There is no password option, because Rancher shows those to a cluster's members, and no default, because Rancher
// applies defaults only on some routes.
type option struct {
	name  string
	kind  string
	usage string
	// field points into a record that has been through expand. It is nil for an option that is not stored in the record.
	field func(*v1.WorkloadCluster) any
}

func all() []option {
	type record = *v1.WorkloadCluster
	const text, number, flag, list = types.StringType, types.IntType, types.BoolType, types.StringSliceType
	return []option{
		{Namespace, text, "Namespace of the record in the admin cluster. Fixed once set. Default: the first that is open to Rancher", nil},
		{RecordName, text, "Name of the record. Fixed once set. Default: the cluster's name in Rancher", nil},
		{WaitSeconds, number, "How long Rancher waits for a new or a deleted cluster before it goes on, up to 3600. Default: 600", nil},
		{revisionOption, text, "Any text. A change makes the operator work on the cluster at once", nil},
		{labelsOption, text, "Labels of the record, which rollouts select by, as a JSON object", func(r record) any { return &r.Labels }},

		{"channel", text, "Name of the channel that supplies the versions which are left out", func(r record) any { return &r.Spec.Channel.Name }},
		{"channelNamespace", text, "slipway-system, for a channel there. Default: the record's namespace",
			func(r record) any { return &r.Spec.Channel.Namespace }},
		{"template", text, "Name of the cluster template. Required", func(r record) any { return &r.Spec.Template.Name }},
		{"templateVersion", text, "Version of the cluster template. Required without a channel",
			func(r record) any { return &r.Spec.Template.Version }},
		{"kubernetesVersion", text, "Kubernetes version, such as v1.34.3. Required without a channel",
			func(r record) any { return &r.Spec.KubernetesVersion }},
		{"variables", text, "The template's variables, as a JSON object", func(r record) any { return &r.Spec.Variables }},
		{"variablesFrom", text, "Shared Secrets that hold more variables, as a JSON list", func(r record) any { return &r.Spec.VariablesFrom }},
		{"controlPlaneReplicas", number, "Number of control plane machines. Default: 1", func(r record) any { return &r.Spec.ControlPlane.Replicas }},
		{"controlPlaneVariables", text, "Variables for the control plane only, as a JSON object",
			func(r record) any { return &r.Spec.ControlPlane.Variables }},
		{poolsOption, text, "Pools of workers, as a JSON list", func(r record) any { return &r.Spec.NodePools }},

		{"platform", text, "Name of the platform", func(r record) any { return &r.Spec.Platform.Name }},
		{"platformVersion", text, "Version of the platform. Required with platform", func(r record) any { return &r.Spec.Platform.Version }},
		{"bundle", text, "The platform's bundle", func(r record) any { return &r.Spec.Platform.Bundle }},
		{"delivery", text, "Direct or Flux; a change switches the cluster. Default: what the cluster has, else the platform's default, else Direct",
			func(r record) any { return &r.Spec.Platform.Delivery }},
		{"enable", list, "Optional steps to turn on", func(r record) any { return &r.Spec.Platform.Enable }},
		{"disable", list, "Steps to turn off", func(r record) any { return &r.Spec.Platform.Disable }},
		{"values", text, "The bundle's values, as a JSON object", func(r record) any { return &r.Spec.Platform.Values }},
		{"valuesFrom", text, "Shared Secrets that hold more values, as a JSON list", func(r record) any { return &r.Spec.Platform.ValuesFrom }},
		{"overrides", text, "Changes to single releases by step name, as a JSON object", func(r record) any { return &r.Spec.Platform.Overrides }},
		{"adoptedVersion", text, "The platform version that an adopted cluster already runs",
			func(r record) any { return &r.Spec.Platform.AdoptedVersion }},

		{"imagePullSecrets", text, "Shared pull secrets to copy into the cluster, as a JSON list",
			func(r record) any { return &r.Spec.ImagePullSecrets }},
		{"site", text, "The cluster's mirror, CA and proxy, as a JSON object. Default: its channel's", func(r record) any { return &r.Spec.Site }},
		{"register", list, "Systems to tell about the cluster: ClusterProfile, ArgoCD, Verrazzano", func(r record) any { return &r.Spec.Register }},
		{"allow", list, "Consents: Adopt, Downgrade, EmptyBundle, DeleteVolumes, ReplaceCRDs, SkipCleanup",
			func(r record) any { return &r.Spec.Allow }},
		{"suspend", flag, "Stop Slipway from changing the cluster", func(r record) any { return &r.Spec.Suspend }},
	}
}

// Flags declares the options to Rancher.
func Flags() *types.DriverFlags {
	flags := &types.DriverFlags{Options: map[string]*types.Flag{}}
	for _, o := range all() {
		flags.Options[o.name] = &types.Flag{Type: o.kind, Usage: o.usage}
	}
	return flags
}

// expand allocates the optional parts of a record's spec, so that every option has a field to point to.
func expand(record *v1.WorkloadCluster) *v1.WorkloadCluster {
	record.Spec.Channel = cmp.Or(record.Spec.Channel, &v1.ChannelRef{})
	record.Spec.Template = cmp.Or(record.Spec.Template, &v1.VersionedRef{})
	record.Spec.ControlPlane = cmp.Or(record.Spec.ControlPlane, &v1.ControlPlane{})
	record.Spec.Platform = cmp.Or(record.Spec.Platform, &v1.PlatformSelection{})
	return record
}

const (
	defaultWaitSeconds = 600
	maxWaitSeconds     = 3600
)

// Wait returns the time that the option waitSeconds stands for.
func Wait(seconds int64) time.Duration {
	if seconds < 1 || seconds > maxWaitSeconds {
		seconds = defaultWaitSeconds
	}
	return time.Duration(seconds) * time.Second
}
