package rancher

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/rancher/kontainer-engine/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// The options that the driver reads by name.
const (
	namespaceOption = "namespace"
	nameOption      = "recordName"
	waitOption      = "waitSeconds"
	poolsOption     = "nodePools"
	labelsOption    = "recordLabels" // Rancher rewrites a map called "labels".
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

func options() []option {
	type record = *v1.WorkloadCluster
	const text, number, flag, list = types.StringType, types.IntType, types.BoolType, types.StringSliceType
	return []option{
		{namespaceOption, text, "Namespace of the record in the admin cluster. Fixed once set. Default: the first that the driver may use", nil},
		{nameOption, text, "Name of the record. Fixed once set. Default: the cluster's name in Rancher", nil},
		{waitOption, number, "How long each attempt works on the cluster before it reports progress, up to 3600. Default: 600", nil},
		{"revision", text, "Any text. Rancher calls the driver only when an option changes, so change this to run again", nil},
		{labelsOption, text, "Labels of the record, which rollouts select by, as a JSON object", func(r record) any { return &r.Labels }},

		{"template", text, "Name of the cluster template. Required", func(r record) any { return &r.Spec.Template.Name }},
		{"templateVersion", text, "Version of the cluster template. Required", func(r record) any { return &r.Spec.Template.Version }},
		{"kubernetesVersion", text, "Kubernetes version, such as v1.34.3. Required", func(r record) any { return &r.Spec.KubernetesVersion }},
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
		{"register", list, "Systems to tell about the cluster: ClusterProfile, ArgoCD, Verrazzano", func(r record) any { return &r.Spec.Register }},
		{"allow", list, "Consents: Adopt, Downgrade, EmptyBundle, DeleteVolumes, ReplaceCRDs, SkipCleanup",
			func(r record) any { return &r.Spec.Allow }},
		{"suspend", flag, "Stop Slipway from changing the cluster", func(r record) any { return &r.Spec.Suspend }},
	}
}

func flags() *types.DriverFlags {
	flags := &types.DriverFlags{Options: map[string]*types.Flag{}}
	for _, o := range options() {
		flags.Options[o.name] = &types.Flag{Type: o.kind, Usage: o.usage}
	}
	return flags
}

// expand allocates the optional parts of a record's spec, so that every option has a field to point to.
func expand(record *v1.WorkloadCluster) *v1.WorkloadCluster {
	record.Spec.Template = cmp.Or(record.Spec.Template, &v1.VersionedRef{})
	record.Spec.ControlPlane = cmp.Or(record.Spec.ControlPlane, &v1.ControlPlane{})
	record.Spec.Platform = cmp.Or(record.Spec.Platform, &v1.PlatformSelection{})
	return record
}

const (
	defaultWaitSeconds = 600
	maxWaitSeconds     = 3600
)

// request is what the options of one Create or Update ask for.
type request struct {
	clusterID   string
	displayName string
	namespace   string
	name        string
	waitSeconds int64
	// blankLists names the lists of objects that are absent or blank, as opposed to "[]".
	blankLists []string
	// record has been through expand, and has no name yet.
	record *v1.WorkloadCluster
}

// readRequest checks the options and reports every problem at once.
func readRequest(given *types.DriverOptions) (*request, error) {
	text := given.GetStringOptions()
	r := &request{
		clusterID:   text["name"],
		displayName: text["displayName"],
		namespace:   text[namespaceOption],
		name:        text[nameOption],
		waitSeconds: cmp.Or(given.GetIntOptions()[waitOption], defaultWaitSeconds),
		record:      expand(&v1.WorkloadCluster{}),
	}
	// An option of the wrong type would also be reported as missing, so stop here.
	if err := checkTypes(given); err != nil {
		return nil, err
	}
	var problems []error
	for _, o := range options() {
		if o.field == nil {
			continue
		}
		problems = append(problems, o.read(given, o.field(r.record)))
		value := reflect.ValueOf(o.field(r.record)).Elem()
		if o.kind == types.StringType && value.Kind() == reflect.Slice && value.IsNil() {
			r.blankLists = append(r.blankLists, o.name)
		}
	}
	if err := errors.Join(append(problems, r.check()...)...); err != nil {
		return nil, err
	}
	return r, nil
}

// checkTypes finds the options that Rancher has altered in a cluster that was written with kubectl: it truncates 1.30 to
// the number 1, and turns the keys of a nested map into options of their own.
func checkTypes(given *types.DriverOptions) error {
	arrived := map[string]string{}
	for name := range given.GetStringOptions() {
		arrived[name] = types.StringType
	}
	for name := range given.GetIntOptions() {
		arrived[name] = types.IntType
	}
	for name := range given.GetBoolOptions() {
		arrived[name] = types.BoolType
	}
	for name := range given.GetStringSliceOptions() {
		arrived[name] = types.StringSliceType
	}
	for _, addedByRancher := range []string{"name", "displayName", "driverName", "type", metadataKey} {
		delete(arrived, addedByRancher)
	}

	words := map[string]string{
		types.StringType: "a string", types.IntType: "a number", types.BoolType: "a boolean", types.StringSliceType: "a list of strings",
	}
	declared := flags().Options
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(arrived)) {
		switch flag, kind := declared[name], arrived[name]; {
		case flag == nil:
			hint := problem.Suggest(name, slices.Sorted(maps.Keys(declared)))
			problems = append(problems, problem.Field(name, "there is no such option%s",
				cmp.Or(hint, "; if it is a key of a nested map, give that map as a JSON string")))
		case flag.Type != kind && flag.Type == types.StringType:
			problems = append(problems, problem.Field(name, "must be a string, but arrived as %s; put it in quotes", words[kind]))
		case flag.Type != kind:
			problems = append(problems, problem.Field(name, "must be %s, but arrived as %s", words[flag.Type], words[kind]))
		}
	}
	return errors.Join(problems...)
}

// read stores the option's value in field. Rancher sends 0 or "" for an option that the user left out.
func (o option) read(given *types.DriverOptions, field any) error {
	target := reflect.ValueOf(field).Elem()
	switch text := given.GetStringOptions()[o.name]; {
	case o.kind == types.BoolType:
		target.SetBool(given.GetBoolOptions()[o.name])
	case o.kind == types.IntType:
		number := given.GetIntOptions()[o.name]
		if number < 0 || number > math.MaxInt32 {
			return problem.Field(o.name, "must be from 1 to %d", math.MaxInt32)
		}
		if number > 0 {
			target.Set(reflect.ValueOf(new(int32(number))))
		}
	case o.kind == types.StringSliceType:
		for _, item := range given.GetStringSliceOptions()[o.name].GetValue() {
			target.Set(reflect.Append(target, reflect.ValueOf(item).Convert(target.Type().Elem())))
		}
	case target.Kind() == reflect.String:
		target.SetString(text)
	default:
		// The parser of files is used so that a value such as 1.30 is kept as typed, or is refused by name.
		return yamlfile.Unmarshal(o.name, []byte(text), field)
	}
	return nil
}

func (r *request) check() (problems []error) {
	spec := &r.record.Spec
	require := func(name, value, fix string) {
		if value == "" {
			problems = append(problems, problem.Field(name, "is required; %s", fix))
		}
	}
	require("name", r.clusterID, "Rancher sets it to the cluster's ID")
	require("template", spec.Template.Name, `"slipway template list" shows the choices`)
	require("templateVersion", spec.Template.Version, `"slipway template list" shows the choices`)
	require("kubernetesVersion", spec.KubernetesVersion, "give one such as v1.34.3")

	if spec.Platform.Name != "" {
		require("platformVersion", spec.Platform.Version, `"slipway platform list" shows the choices`)
	} else if stray := platformOptions(spec.Platform); len(stray) > 0 {
		require("platform", "", "set it, or clear "+strings.Join(stray, ", "))
	}
	if r.waitSeconds < 1 || r.waitSeconds > maxWaitSeconds {
		problems = append(problems, problem.Field(waitOption, "must be from 1 to %d", maxWaitSeconds))
	}
	if slices.Contains(spec.Register, v1.RegisterRancher) {
		problems = append(problems, problem.Field("register", "Rancher already has this cluster; remove Rancher from the list"))
	}
	return problems
}

// platformOptions names the options that have set a field of spec.platform.
func platformOptions(selection *v1.PlatformSelection) []string {
	alone := expand(&v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Platform: selection}})
	return slices.Sorted(maps.Keys(digests(alone)))
}
