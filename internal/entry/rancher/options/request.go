package options

import (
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

// Request is what a cluster's options ask for.
type Request struct {
	// Namespace and Name are where the record is to be. They are empty if the options do not say.
	Namespace, Name string

	revision    string
	waitSeconds int64
	// blankLists names the lists of objects that are absent or blank, as opposed to "[]".
	blankLists []string
	// record has been through expand, and has no name yet.
	record *v1.WorkloadCluster
}

// Read checks a cluster's spec.genericEngineConfig, in which a whole number is an int64, and reports every problem at once.
func Read(config map[string]any) (*Request, error) {
	// An option of the wrong type would also be reported as missing, so stop here.
	if err := checkTypes(config); err != nil {
		return nil, err
	}
	r := &Request{record: expand(&v1.WorkloadCluster{})}
	r.Namespace, _ = config[Namespace].(string)
	r.Name, _ = config[RecordName].(string)
	r.revision, _ = config[revisionOption].(string)
	r.waitSeconds, _ = config[WaitSeconds].(int64)
	var problems []error
	for _, o := range all() {
		if o.field == nil {
			continue
		}
		problems = append(problems, o.read(config[o.name], o.field(r.record)))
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

// checkTypes finds the mistakes in a cluster that was written with kubectl, which Rancher does not check against the options.
func checkTypes(config map[string]any) error {
	words := map[string]string{
		types.StringType: "a string", types.IntType: "a whole number", types.BoolType: "a boolean", types.StringSliceType: "a list of strings",
	}
	declared := Flags().Options
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(config)) {
		addedByRancher := slices.Contains([]string{"name", "displayName", "driverName", "type"}, name)
		switch flag, kind := declared[name], kindOf(config[name]); {
		case addedByRancher || kind == "" || flag != nil && flag.Type == kind:
		case flag == nil:
			problems = append(problems, problem.Field(name, "there is no such option%s", problem.Suggest(name, slices.Sorted(maps.Keys(declared)))))
		case flag.Type == types.StringType:
			problems = append(problems, problem.Field(name, "must be a string; put it in quotes, and write a structure as JSON"))
		default:
			problems = append(problems, problem.Field(name, "must be %s", words[flag.Type]))
		}
	}
	return errors.Join(problems...)
}

// kindOf returns the type of option that a value fits. It returns "" for a null or an empty structure, which count as absent.
func kindOf(value any) string {
	const none = "none"
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		return types.StringType
	case int64:
		return types.IntType
	case bool:
		return types.BoolType
	case map[string]any:
		if len(value) == 0 {
			return ""
		}
	case []any:
		if len(value) == 0 {
			return ""
		}
		if !slices.ContainsFunc(value, func(item any) bool { return kindOf(item) != types.StringType }) {
			return types.StringSliceType
		}
	}
	return none
}

// read stores the option's value in field. Rancher stores 0 or "" for an option that the user left out.
func (o option) read(value, field any) error {
	target := reflect.ValueOf(field).Elem()
	switch value := value.(type) {
	case bool:
		target.SetBool(value)
	case int64:
		if value < 0 || value > math.MaxInt32 {
			return problem.Field(o.name, "must be from 1 to %d", math.MaxInt32)
		}
		if value > 0 {
			target.Set(reflect.ValueOf(new(int32(value))))
		}
	case []any:
		for _, item := range value {
			target.Set(reflect.Append(target, reflect.ValueOf(item).Convert(target.Type().Elem())))
		}
	case string:
		if target.Kind() != reflect.String {
			// The parser of files is used so that a value such as 1.30 is kept as typed, or is refused by name.
			return yamlfile.Unmarshal(o.name, []byte(value), field)
		}
		target.SetString(value)
	}
	return nil
}

func (r *Request) check() (problems []error) {
	spec := &r.record.Spec
	require := func(name, value, fix string) {
		if value == "" {
			problems = append(problems, problem.Field(name, "is required; %s", fix))
		}
	}
	require("template", spec.Template.Name, `"slipway template list" shows the choices`)
	if spec.Channel.Name == "" {
		require("templateVersion", spec.Template.Version, `"slipway template list" shows the choices`)
		require("kubernetesVersion", spec.KubernetesVersion, "give one such as v1.34.3")
	}
	if spec.Channel.Namespace != "" {
		require("channel", spec.Channel.Name, "set it, or clear channelNamespace")
	}

	if spec.Platform.Name != "" {
		require("platformVersion", spec.Platform.Version, `"slipway platform list" shows the choices`)
	} else if stray := platformOptions(spec.Platform); len(stray) > 0 && spec.Channel.Name == "" {
		require("platform", "", "set it, or clear "+strings.Join(stray, ", "))
	} else if spec.Platform.Version != "" {
		require("platform", "", "set it to pin the platform, or clear platformVersion")
	}
	if r.waitSeconds < 0 || r.waitSeconds > maxWaitSeconds {
		problems = append(problems, problem.Field(WaitSeconds, "must be from 1 to %d", maxWaitSeconds))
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
