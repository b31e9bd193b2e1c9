package platform

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// StepChange is what one step would change.
type StepChange struct {
	Step    string          `json:"step"`
	Changes []object.Change `json:"changes"`
}

// Comparison is how two sides differ.
type Comparison struct {
	Steps []StepChange `json:"steps"`
	// Unchecked has a sentence for each step that could not be compared.
	Unchecked []string `json:"unchecked,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Compare renders both sides down to their objects. It reads no Secret, and sends nothing to a cluster, so a template can learn
// only what the sides' Inputs give it.
func Compare(ctx context.Context, before, after Side) (c Comparison, _ error) {
	was, _, err := before.renderObjects(ctx)
	if err != nil {
		return c, fmt.Errorf("platform %s: %w", before.Platform.Ref(), err)
	}
	is, warnings, err := after.renderObjects(ctx)
	if err != nil {
		return c, err
	}
	unknown := map[string]bool{}
	for _, step := range slices.Concat(is, was) {
		if step.unknown != nil && !unknown[step.name] {
			unknown[step.name], c.Unchecked = true, append(c.Unchecked, fmt.Sprintf("step %s is not compared: %v", step.name, step.unknown))
		}
	}
	steps := compareSteps(was, is, nil, unknown)
	// What differs between two renders of one side is random, and is no change.
	if slices.ContainsFunc(steps, func(s StepChange) bool { return slices.ContainsFunc(s.Changes, isUpdate) }) {
		again, _, err := after.renderObjects(ctx)
		if err != nil {
			return c, err
		}
		steps = compareSteps(was, is, again, unknown)
		for _, random := range compareSteps(is, again, nil, unknown) {
			for _, change := range random.Changes {
				warnings = append(warnings, fmt.Sprintf("%s has values that differ in each render, and is compared without them", change.Ref))
			}
		}
	}
	c.Steps, c.Warnings = append(migrationChanges(before.Platform, after.Platform), steps...), warnings
	return c, nil
}

func isUpdate(c object.Change) bool { return c.Action == object.Update }

// objectKey identifies an object whichever step has it.
type objectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

func (s renderedStep) keyOf(o *unstructured.Unstructured) objectKey {
	return objectKey{o.GroupVersionKind().GroupKind(), cmp.Or(o.GetNamespace(), s.namespace), o.GetName()}
}

func indexObjects(steps []renderedStep) map[objectKey]*unstructured.Unstructured {
	index := map[objectKey]*unstructured.Unstructured{}
	for _, step := range steps {
		for _, o := range slices.Concat(step.objects, step.hooks) {
			index[step.keyOf(o)] = o
		}
	}
	return index
}

func compareSteps(was, is, again []renderedStep, unknown map[string]bool) (steps []StepChange) {
	add := func(step string, change object.Change) {
		change.Before, change.After = nil, nil
		if unknown[step] {
			return
		}
		i := slices.IndexFunc(steps, func(s StepChange) bool { return s.Step == step })
		if i < 0 {
			i, steps = len(steps), append(steps, StepChange{Step: step})
		}
		steps[i].Changes = append(steps[i].Changes, change)
	}
	old, next, repeated := indexObjects(was), indexObjects(is), indexObjects(again)
	for _, step := range is {
		for i, o := range slices.Concat(step.objects, step.hooks) {
			key, change := step.keyOf(o), object.Change{Ref: object.RefOf(o), Action: object.Create}
			if i >= len(step.objects) {
				change.Note = "a Helm hook"
			}
			before := old[key].DeepCopy()
			if o = o.DeepCopy(); before != nil {
				change.Action = object.Update
				if repeated[key] != nil {
					hideRandom(before.Object, o.Object, repeated[key].Object)
				}
			}
			if change = change.WithDiff(before, o); change.Diff != "" {
				add(step.name, change)
			}
		}
	}
	for _, step := range was {
		for _, o := range step.objects {
			if next[step.keyOf(o)] == nil {
				add(step.name, removalOf(o))
			}
		}
	}
	return steps
}

func removalOf(o *unstructured.Unstructured) object.Change {
	change := object.Change{Ref: object.RefOf(o), Action: object.Keep}
	switch kind := o.GroupVersionKind(); {
	case kind == gvr.Namespace || kind == gvr.CRD:
		change.Note = "namespaces and CRDs are never pruned"
	case kind == gvr.PersistentVolume || kind == gvr.PersistentVolumeClaim:
		change.Note = "volumes are kept unless spec.allow has DeleteVolumes"
	case o.GetAnnotations()["helm.sh/resource-policy"] == "keep":
		change.Note = "its resource policy is keep"
	default:
		change.Action = object.Delete
	}
	return change
}

// migrationChanges lists the migrations that one side has and the other lacks.
func migrationChanges(before, after *Platform) (steps []StepChange) {
	if before == nil || after == nil {
		return nil
	}
	list := func(has, lacks *Platform, note string) {
		for _, m := range has.Migrations() {
			if !slices.ContainsFunc(lacks.Migrations(), func(other MigrationInfo) bool { return other.Number == m.Number }) {
				name := fmt.Sprintf("%04d-%s", m.Number, m.Name)
				change := object.Change{Ref: object.Ref{Kind: "Migration", Name: name}, Action: object.Update, Note: note}
				change.Diff = diffText("", has.Files["migrations/"+name+".yaml"])
				steps = append(steps, StepChange{Step: "migration:" + name, Changes: []object.Change{change}})
			}
		}
	}
	list(after, before, "it runs")
	list(before, after, "it is reverted")
	return steps
}

// CompareFiles returns how the files of two platforms differ, and their charts and Flux's manifests.
func CompareFiles(before, after *Platform) (changes []object.Change) {
	// A folder with no lock has not chosen its remote charts yet. Compare shows what it would get today.
	resolved := func(p *Platform) bool { return !p.Lock.Draft || p.IsLocked() }
	withRemote := resolved(before) && resolved(after)
	was, is := before.texts(withRemote), after.texts(withRemote)
	for _, name := range differing(was, is) {
		change := object.Change{Ref: object.Ref{Kind: "File", Name: name}, Action: object.Update, Diff: diffText(was[name], is[name])}
		if _, had := was[name]; !had {
			change.Action = object.Create
		} else if _, has := is[name]; !has {
			change.Action = object.Delete
		}
		changes = append(changes, change)
	}
	return changes
}

// texts returns the platform's files, with one more for its charts and one for Flux.
func (p *Platform) texts(withRemote bool) map[string]string {
	var lines []string
	for name, local := range p.Lock.Local {
		lines = append(lines, fmt.Sprintf("%s/%s: %s %s\n", localSource, name, local.Version, local.Checksum))
	}
	for key, locked := range cmp.Or(p.lockFile, &lockFile{Charts: p.Lock.Charts}).Charts {
		name, _, _ := strings.Cut(strings.TrimPrefix(key, localSource+"/"), " ")
		if _, inFolder := p.Lock.Local[name]; withRemote && !inFolder {
			lines = append(lines, fmt.Sprintf("%s: %s %s\n", key, locked.Version, locked.Digest))
		}
	}
	slices.Sort(lines)
	texts := maps.Clone(p.Files)
	texts["(charts)"] = strings.Join(lines, "")
	texts["(Flux)"], _ = p.fluxText() // Lint reports the error.
	return texts
}

func diffText(before, after string) string {
	_, hunks, _ := strings.Cut(string(diff.Diff("before", []byte(before), "after", []byte(after))), "\n+++ after\n")
	return hunks
}
