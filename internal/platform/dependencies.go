package platform

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
)

// maxProblems limits the errors for one bundle, so that the first ones stay visible.
const maxProblems = 50

func stepsByName(steps []*parsedStep) map[string]*parsedStep {
	byName := make(map[string]*parsedStep, len(steps))
	for _, step := range steps {
		if byName[step.Name] == nil {
			byName[step.Name] = step
		}
	}
	return byName
}

// linkDependencies checks the steps' names, and sets their DependsOn. It takes disabled steps too, so that a mistake in an
// optional step is found before anyone enables it.
func (r *renderer) linkDependencies(steps []*parsedStep) error {
	byName := stepsByName(steps)
	var problems []error
	for _, step := range steps {
		if first := byName[step.Name]; first != step {
			problems = append(problems, step.at.field("name").problem("%s is named %q too; rename one", first.at.path, step.Name))
		}
		for i, name := range step.spec.DependsOn {
			at := step.at.item("dependsOn", i)
			switch ignored := r.ignores(step.Name, name); {
			case ignored && byName[name] == nil:
				r.report.warn("%v", at.problem("%q depends on %q, which the bundle lacks; platform.yaml ignores that", step.Name, name))
			case byName[name] == nil:
				problems = append(problems, at.problem("%q depends on %q, which the bundle lacks; "+
					"add it, or list it under ignoreDependencies in platform.yaml%s", step.Name, name, stepHint(name, byName)))
			case !ignored:
				step.dependOn(name)
			}
			if len(problems) >= maxProblems {
				return errors.Join(problems...)
			}
		}
	}
	return errors.Join(problems...)
}

func stepHint(name string, steps map[string]*parsedStep) string {
	names := slices.Sorted(maps.Keys(steps))
	if suggestion := problem.Suggest(name, names); suggestion != "" || len(names) == 0 {
		return suggestion
	}
	return "; its steps are " + summarize(names)
}

func (step *parsedStep) dependOn(name string) {
	if !slices.Contains(step.DependsOn, name) {
		step.DependsOn = append(step.DependsOn, name)
	}
}

func (r *renderer) ignores(step, dependency string) bool {
	return slices.ContainsFunc(r.platform.config.IgnoreDependencies, func(i ignoredDependency) bool {
		return i.DependsOn == dependency && (i.Step == "" || i.Step == step) && (i.Bundle == "" || i.Bundle == r.bundle)
	})
}

// isEnabled applies a step's optional field, and the record's enable and disable.
func (r *renderer) isEnabled(s stepSpec) bool {
	enabled := !s.Optional || r.options.allOptional || slices.Contains(r.in.Selection.Enable, s.Name)
	return enabled && !slices.Contains(r.in.Selection.Disable, s.Name)
}

// selectSteps returns the enabled steps, without their dependencies on disabled ones.
func (r *renderer) selectSteps(steps []*parsedStep) ([]*parsedStep, error) {
	byName := stepsByName(steps)
	var problems []error
	checkNames := func(field string, names []string) {
		for i, name := range names {
			if byName[name] == nil {
				problems = append(problems, selectionAt.item(field, i).problem("bundle %q has no step %q%s", r.bundle, name, stepHint(name, byName)))
			}
		}
	}
	checkNames("enable", r.in.Selection.Enable)
	checkNames("disable", r.in.Selection.Disable)
	for i, name := range r.in.Selection.Enable {
		if slices.Contains(r.in.Selection.Disable, name) {
			problems = append(problems, selectionAt.item("enable", i).problem("%q is under disable too; keep one", name))
		}
	}
	chosen := slices.DeleteFunc(slices.Clone(steps), func(step *parsedStep) bool { return !r.isEnabled(step.spec) })
	kept := stepsByName(chosen)
	for _, step := range chosen {
		step.DependsOn = slices.DeleteFunc(step.DependsOn, func(name string) bool { return kept[name] == nil })
	}
	return chosen, errors.Join(problems...)
}

// withSetup adds the step for platform.yaml's setup objects, if there are any, and makes every other step depend on it.
func (p *Platform) withSetup(steps []*parsedStep, setup []*unstructured.Unstructured) []*parsedStep {
	if len(setup) == 0 {
		return steps
	}
	for _, step := range steps {
		step.dependOn(SetupStep)
	}
	step := Step{Name: SetupStep, Bootstrap: true, Timeout: DefaultTimeout, Objects: &Objects{Manifests: setup}}
	return append([]*parsedStep{{Step: step, at: p.configAt.field("setup")}}, steps...)
}

// checkOrder refuses cycles, and sets Bootstrap on every step that a bootstrap step depends on. If that step is a release,
// it is an error instead, because the author must decide to install a release without Flux.
func checkOrder(file string, steps []*parsedStep) error {
	nodes := make([]graph.Step, len(steps))
	for i, step := range steps {
		nodes[i] = graph.Step{Name: step.Name, DependsOn: step.DependsOn}
	}
	if err := graph.Check(nodes); err != nil {
		return problem.At(file, 0, "%v", err)
	}
	byName := stepsByName(steps)
	var problems []error
	for _, level := range slices.Backward(graph.Levels(nodes)) {
		for _, name := range level {
			step := byName[name]
			for _, dependency := range step.DependsOn {
				switch needed := byName[dependency]; {
				case !step.Bootstrap:
				case needed.Release != nil && !needed.Bootstrap:
					problems = append(problems, step.at.field("dependsOn").problem("%q runs before Flux, but depends on the release %q, "+
						"which does not; make that bootstrap too, or drop the dependency", step.Name, dependency))
				default:
					needed.Bootstrap = true
				}
			}
		}
	}
	return errors.Join(problems...)
}

// checkConflicts refuses two steps that write the same object, because each would undo the other on every apply.
func checkConflicts(steps []*parsedStep) error {
	owners := map[string]string{}
	var problems []error
	for _, step := range steps {
		for _, name := range step.writes() {
			if owner, taken := owners[name]; taken {
				problems = append(problems, step.at.problem("%s is made by step %q already; rename or remove one", name, owner))
			}
			owners[name] = step.Name
		}
	}
	return errors.Join(problems...)
}

// writes names the objects and the release that a step writes.
func (step *parsedStep) writes() []string {
	var written []string
	add := func(kind, namespace, name string) {
		written = append(written, kind+" "+strings.TrimPrefix(namespace+"/"+name, "/"))
	}
	switch {
	case step.Release != nil:
		add("release", step.Release.Spec.StorageNamespace, step.Release.Spec.ReleaseName)
	case step.Secret != nil:
		add("Secret", step.Secret.Namespace, step.Secret.Name)
	case step.Job != nil:
		add("Job.batch", step.Job.GetNamespace(), step.Job.GetName())
	case step.Objects != nil:
		for _, manifest := range step.Objects.Manifests {
			add(manifest.GroupVersionKind().GroupKind().String(), cmp.Or(manifest.GetNamespace(), step.Objects.Namespace), manifest.GetName())
		}
	}
	return written
}

// summarize joins the first few items, and counts the rest.
func summarize(items []string) string {
	const shown = 5
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}

const privilegedLabel = "pod-security.kubernetes.io/enforce"

// namespaceSource is the step after which a namespace exists: one that holds its manifest, or else one that waits for it.
type namespaceSource struct {
	step     *parsedStep
	manifest *unstructured.Unstructured
}

// planNamespaces lists the bundle's namespaces, and makes each step depend on the sources of the namespaces that it uses.
func planNamespaces(steps []*parsedStep, declared []namespaceSpec) ([]Namespace, error) {
	sources := findNamespaceSources(steps)
	privileged := map[string]bool{}
	for name := range sources {
		privileged[name] = false
	}
	for _, namespace := range declared {
		privileged[namespace.Name] = privileged[namespace.Name] || namespace.Privileged
	}
	var problems []error
	for _, step := range steps {
		for _, name := range step.usedNamespaces() {
			privileged[name] = privileged[name] || step.spec.Privileged && name == step.spec.Namespace
			switch from := sources[name].step; {
			case from == step:
				continue
			case from != nil && step.Secret != nil && from.Name != SetupStep:
				problems = append(problems, step.at.field("namespace").problem(
					"secrets are stored before any other step, but %q exists only after step %q; use another namespace", name, from.Name))
			case from != nil:
				step.dependOn(from.Name)
			}
			step.Namespaces = append(step.Namespaces, name)
		}
	}
	var namespaces []Namespace
	for _, name := range slices.Sorted(maps.Keys(privileged)) {
		namespace, from := Namespace{Name: name, Privileged: privileged[name]}, sources[name]
		namespace.External = from.step != nil
		switch {
		case from.manifest != nil && namespace.Privileged:
			from.manifest.Object = merge(from.manifest.Object, nest("metadata.labels", map[string]any{privilegedLabel: "privileged"}))
		case from.manifest != nil:
			namespace.Privileged = from.manifest.GetLabels()[privilegedLabel] == "privileged"
		case namespace.External && namespace.Privileged:
			problems = append(problems, from.step.at.problem(
				"something else makes namespace %q, so no step can make it privileged; drop one or the other", name))
		}
		namespaces = append(namespaces, namespace)
	}
	return namespaces, errors.Join(problems...)
}

func findNamespaceSources(steps []*parsedStep) map[string]namespaceSource {
	sources := map[string]namespaceSource{}
	for _, step := range steps {
		if w := step.Wait; w != nil && w.Target.APIVersion == "v1" && w.Target.Kind == "Namespace" && sources[w.Target.Name].step == nil {
			sources[w.Target.Name] = namespaceSource{step: step}
		}
		if step.Objects == nil {
			continue
		}
		for _, manifest := range step.Objects.Manifests {
			if manifest.GetAPIVersion() == "v1" && manifest.GetKind() == "Namespace" {
				sources[manifest.GetName()] = namespaceSource{step: step, manifest: manifest}
			}
		}
	}
	return sources
}

// usedNamespaces lists the namespaces that a step writes to.
func (step *parsedStep) usedNamespaces() []string {
	if step.Wait != nil {
		return nil
	}
	names := []string{step.spec.Namespace}
	if step.Release != nil {
		names = append(names, step.Release.Spec.StorageNamespace)
	}
	if step.Objects != nil {
		for _, manifest := range step.Objects.Manifests {
			names = append(names, manifest.GetNamespace())
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// keptNamespaces returns the namespace of each privileged step, enabled or not, if keepPrivilegedNamespaces is set.
func (p *Platform) keptNamespaces(all []*parsedStep) []namespaceSpec {
	var kept []namespaceSpec
	for _, step := range all {
		if p.config.KeepPrivilegedNamespaces && step.spec.Privileged {
			kept = append(kept, namespaceSpec{Name: step.spec.Namespace, Privileged: true})
		}
	}
	return kept
}
