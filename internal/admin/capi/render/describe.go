package render

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

var (
	looksSecret = regexp.MustCompile(`PASSW|PASSPHRASE|SECRET|TOKEN|CREDENTIALS|PRIVATE_KEY|ACCESS_KEY|API_KEY`)
	namesSecret = regexp.MustCompile(`_(NAME|NAMESPACE)$`)
	versionKey  = regexp.MustCompile(`^v?[0-9]+\.[0-9]+(\.[0-9]+([-+].+)?)?$`)
)

// Describe checks a template by rendering it for a sample record, and completes spec.variables and spec.workers. It keeps
// what the author declared, and a second call changes nothing.
func Describe(ctx context.Context, spec *v1.ClusterTemplateSpec) (warnings []string, err error) {
	t, err := compile(spec)
	if err != nil {
		return nil, err
	}
	if err := t.checkSettings(ctx); err != nil {
		return nil, err
	}
	record := &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Name: "example", Namespace: "default"},
		Spec:       v1.WorkloadClusterSpec{KubernetesVersion: "v1.34.0"},
	}
	s := scope{field: "spec", pool: &v1.NodePool{Name: "workers"}}
	if !t.isGo {
		// With stand-ins, a mistake in the template is reported as itself and not as missing variables.
		if _, err := newExecutor(t, record, nil, true).render(ctx, s); err != nil {
			return nil, err
		}
	}
	e, dropped := newExecutor(t, record, nil, false), map[string]bool{}
	switch out, err := e.render(ctx, s); {
	case errors.Is(err, errMissingVariables):
		warnings = append(warnings, "the template cannot be run without real values, so its workers are not listed")
	case err != nil:
		return nil, err
	default:
		e.markUsed(out, out.objects)
		for _, name := range out.unset {
			dropped[name] = e.missing[name] == nil
		}
		spec.Workers = workerNames(out.objects.Where(contract.IsWorker))
		if contract.HasTopology(out.objects.Cluster()) {
			_, spec.Workers = entriesOf(out.objects)
		}
		// A class of worker may be named after the record or one of its variables.
		spec.Workers = slices.DeleteFunc(spec.Workers, func(name string) bool {
			return markerPattern.MatchString(name) || strings.HasPrefix(name, record.Name+"-")
		})
		if out.objects.Cluster() == nil {
			warnings = append(warnings, "the template has no Cluster, so no record can use it as it is; add a file with one")
		}
	}
	if err := errors.Join(t.unmatchedPatches()...); err != nil {
		return nil, err
	}
	spec.Variables = t.describeVariables(dropped)
	return warnings, nil
}

func (t *template) checkSettings(ctx context.Context) error {
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(t.spec.PerVersion)) {
		if !versionKey.MatchString(key) {
			problems = append(problems, problem.Field("spec.perVersion."+key,
				"this is not a Kubernetes version; write v1.34.3, or v1.34 for all of its patches"))
		}
		problems = append(problems, t.checkSet("spec.perVersion."+key, t.spec.PerVersion[key])...)
	}
	problems = append(problems, t.checkSet("spec.fixed", t.spec.Fixed)...)
	if t.isGo { // The text is passed as a partial, so that it is parsed but not executed.
		_, err := templates.GoTemplate{Name: "check", Files: map[string]string{"check": "", t.file: t.text}}.Objects(ctx)
		problems = append(problems, err, refuseChosenKinds(t.file, t.text))
	}
	return errors.Join(problems...)
}

func (t *template) checkSet(field string, variables map[string]string) (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if from := filledFrom(name); from != "" {
			problems = append(problems, problem.Field(field+"."+name, "this variable is filled from the record's %s; remove it", from))
		} else if !t.hasVariable(name) {
			problems = append(problems, problem.Field(field+"."+name, "the template has no such variable%s",
				problem.Suggest(name, slices.Collect(maps.Keys(t.known)))))
		}
	}
	return problems
}

// describeVariables lists what a record may set. It leaves out variables that only dropped objects use.
func (t *template) describeVariables(dropped map[string]bool) []v1.Variable {
	var described []v1.Variable
	for _, name := range slices.Sorted(maps.Keys(t.known)) {
		if _, fixed := t.spec.Fixed[name]; fixed || filledFrom(name) != "" || dropped[name] {
			continue
		}
		v, known := v1.Variable{Name: name}, t.known[name]
		if i := slices.IndexFunc(t.spec.Variables, func(v v1.Variable) bool { return v.Name == name }); i >= 0 {
			v = t.spec.Variables[i]
		}
		if v.Default == nil && known.Default != nil {
			v.Default = new(withoutQuotes(*known.Default))
		}
		v.Required = known.Required && v.Default == nil
		v.Secret = v.Secret || looksSecret.MatchString(name) && !namesSecret.MatchString(name)
		switch {
		case countsWorkers(name):
			v.Required, v.Default = false, cmp.Or(v.Default, new("1"))
			v.Description = cmp.Or(v.Description, "The number of workers, when the record has no nodePools.")
		case name == t.versionAlias:
			v.Required = false
			v.Description = cmp.Or(v.Description, "The control plane's version. The default is the record's kubernetesVersion.")
		case len(t.versionsWith(name)) > 0:
			v.Required, v.Description = false, cmp.Or(v.Description, "The default goes with the Kubernetes version.")
		}
		described = append(described, v)
	}
	return described
}
