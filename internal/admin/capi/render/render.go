// Package render turns a record and a ClusterTemplate into the objects for the admin cluster. It reads no cluster, and the
// same input always gives the same objects. Start with Render, in render.go.
//
// A template describes one cluster with one worker of each kind. A render has these phases:
//
//  1. compile (template.go, patch.go) parses the template and finds its variables.
//  2. An executor (execute.go) fills in the template through pkg/templates, once for each scope: the cluster, each node
//     pool, and a control plane that has variables of its own. shell.go refuses a value that would change a shell script.
//  3. A builder (pools.go, controlplane.go, topology.go) takes each part of the cluster from its own scope's output.
//  4. nameByContent (names.go) names machine templates after their content, and secrets.go annotates the fields that came
//     from a Secret.
package render

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/object"
)

const timeLimit = 10 * time.Second

// Input is the input of Render.
type Input struct {
	// Record must have its effective versions.
	Record   *v1.WorkloadCluster
	Template *v1.ClusterTemplate
	// SecretVariables are the record's variablesFrom, merged.
	SecretVariables map[string]string
	// Offline is true if variablesFrom was not read. Stand-ins then replace the variables that it might hold.
	Offline bool
}

// Desired is what the admin cluster should hold for one record.
type Desired struct {
	// Objects are in the order in which to write them.
	Objects []contract.Object
	// Cluster is the Cluster among them.
	Cluster object.Ref
	// Warnings are about input that was accepted and may not do what its author meant.
	Warnings []string
	// HasPlatform is true if the record has a platform, which can install the network that Nodes need to become Ready.
	HasPlatform bool
	// Words are the words of the template and the record, which an error may show. It is nil if no Secret was read.
	Words *redact.Words
	// Unmatched are the objects for which it is not known which fields came from a Secret.
	Unmatched contract.Set
}

// Render makes a record's objects. It reports every missing variable at once.
func Render(ctx context.Context, in Input) (*Desired, error) {
	tooSlow := problem.New("rendering takes longer than the limit of %s; use fewer pools or a smaller template", timeLimit)
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, tooSlow)
	defer cancel()
	if in.Record.Namespace == "" {
		in.Record = in.Record.DeepCopy()
		in.Record.Namespace = "default"
	}
	if allowed := in.Template.Spec.Namespaces; len(allowed) > 0 && !slices.Contains(allowed, in.Record.Namespace) {
		return nil, problem.Field("spec.template", "%s is not offered to namespace %s, only to %s",
			in.Template.Spec.VersionedRef, in.Record.Namespace, strings.Join(allowed, ", "))
	}
	t, err := compile(&in.Template.Spec)
	if err != nil {
		return nil, err
	}
	standIns := in.Offline && len(in.Record.Spec.VariablesFrom) > 0
	objects, warnings, err := build(ctx, newExecutor(t, in.Record, in.SecretVariables, standIns))
	public, publicErr := withoutSecrets(ctx, t, in)
	words := in.words()
	if err != nil {
		return nil, redact.WithholdDiffering(err, words, publicErr)
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	objects, err = distinct(nameByContent(objects, public))
	if err != nil {
		return nil, err
	}
	Sort(objects)
	return &Desired{
		Objects: objects, Cluster: object.RefOf(objects.Cluster()), Warnings: warnings,
		HasPlatform: in.Record.Spec.Platform != nil, Words: words,
		Unmatched: objects.Where(func(o contract.Object) bool { return words != nil && public.Find(contract.LinkTo(o)) == nil }),
	}, nil
}

func (in Input) words() *redact.Words {
	if len(in.SecretVariables) == 0 {
		return nil
	}
	return redact.NewWords(slices.Collect(maps.Keys(in.SecretVariables))...).With(func() []string {
		record, _ := json.Marshal(in.Record.Spec) // It came from JSON.
		// The template is not printed as JSON, where the n of an escaped line break would join the next word.
		return []string{fmt.Sprintf("%+v", in.Template.Spec), string(record), in.Record.Name, in.Record.Namespace}
	})
}

// withoutSecrets renders as if no Secret had been read. If that fails, it tries again with a stand-in for every variable
// from a Secret. It returns no objects if the record has no such variables, or if the template needs their real values.
func withoutSecrets(ctx context.Context, t *template, in Input) (contract.Set, error) {
	if len(in.SecretVariables) == 0 {
		return nil, nil
	}
	public, _, first := build(ctx, newExecutor(t, in.Record, nil, true))
	if first == nil {
		return public, nil
	}
	standIns := map[string]string{}
	for name := range in.SecretVariables {
		standIns[name] = standIn(name)
	}
	public, _, err := build(ctx, newExecutor(t, in.Record, standIns, true))
	return public, errors.Join(first, err)
}

func standIn(variable string) string {
	return "from-secret-" + strings.ToLower(strings.ReplaceAll(variable, "_", "-"))
}

// Sort puts objects in the order in which to write them.
func Sort(objects contract.Set) {
	slices.SortStableFunc(objects, func(a, b contract.Object) int { return cmp.Compare(applyOrder(a), applyOrder(b)) })
}

// applyOrder sorts an object after those that it refers to. A controller that finds a reference missing waits 30 s before
// it tries again.
func applyOrder(o contract.Object) int {
	switch gk := o.GroupVersionKind().GroupKind(); {
	case gk.Kind == "Namespace":
		return 0
	case gk.Group == "":
		return 1
	case contract.IsTemplate(gk) || strings.HasSuffix(gk.Kind, "Identity"):
		return 2
	case contract.Is(o, contract.Cluster):
		return 4
	case gk.Group == contract.Group && gk.Kind != contract.ClusterClass:
		return 5
	}
	return 3
}

// builder assembles one record's objects from an executor's outputs, and collects the problems and warnings.
type builder struct {
	*executor
	problems []error
	warnings []string
}

// build returns the objects of the executor's record, or all of its problems.
func build(ctx context.Context, e *executor) (objects contract.Set, warnings []string, err error) {
	b := &builder{executor: e}
	b.checkVariables()
	objects, err = b.assemble(ctx)
	if errors.Is(err, errMissingVariables) {
		err = nil
	}
	if err := errors.Join(slices.Concat(b.problems, e.missingProblems(), []error{err})...); err != nil {
		return nil, nil, err
	}
	return objects, b.warnings, nil
}

func (b *builder) assemble(ctx context.Context) (contract.Set, error) {
	base, err := b.render(ctx, clusterScope(b.record))
	if err != nil {
		return nil, err
	}
	objects := base.objects.Copy()
	if clusters := objects.Where(func(o contract.Object) bool { return contract.Is(o, contract.Cluster) }); len(clusters) != 1 {
		return nil, problem.Field("spec.template", "%s makes %d Clusters and must make one; "+
			"publish a ClusterClass together with a Cluster that uses it", b.template.ref, len(clusters))
	}
	var own contract.Set
	if contract.HasTopology(objects.Cluster()) {
		err = b.fillTopology(ctx, base, objects.Cluster())
	} else {
		objects, own, err = b.replaceParts(ctx, base, objects)
	}
	if err != nil {
		return nil, err
	}
	b.markUsed(base, objects)
	objects = append(objects, own...)
	b.problems = append(b.problems, b.template.unmatchedPatches()...)
	b.setControlPlaneVersionAndSize(objects)
	normalizeWorkers(objects)
	return objects, nil
}

func (b *builder) refuse(field, format string, a ...any) {
	b.problems = append(b.problems, problem.Field(field, format, a...))
}

func (b *builder) warn(format string, a ...any) {
	if text := fmt.Sprintf(format, a...); !slices.Contains(b.warnings, text) {
		b.warnings = append(b.warnings, text)
	}
}
