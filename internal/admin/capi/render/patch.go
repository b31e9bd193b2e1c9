package render

import (
	"cmp"
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

// patch is a parsed TemplatePatch.
type patch struct {
	v1.TemplatePatch
	file       string
	name, body templates.Clusterctl
	variables  []templates.Variable
	// tried is true once the patch has been on for some scope, and matched once it has found an object.
	tried, matched bool
}

func compilePatch(file string, source v1.TemplatePatch) (*patch, error) {
	actions := []string{source.Merge, source.JSON, source.Rename, source.Add}
	actions = slices.DeleteFunc(actions, func(text string) bool { return text == "" })
	if source.Drop && len(actions) != 0 || !source.Drop && len(actions) != 1 {
		return nil, problem.At(file, 0, "set exactly one of merge, json, rename, drop and add")
	}
	target := cmp.Or(source.Target, &v1.PatchTarget{})
	if (target.Kind == "") != (source.Add != "") {
		return nil, problem.At(file, 0, "every patch but add needs a target with a kind")
	}
	name, inName, nameErr := templates.ParseClusterctl(file, target.Name)
	body, inBody, bodyErr := templates.ParseClusterctl(file, cmp.Or(actions...))
	p := &patch{TemplatePatch: source, file: file, name: name, body: body, variables: slices.Concat(inName, inBody)}
	return p, cmp.Or(nameErr, bodyErr)
}

func (p *patch) isOn(values map[string]string) bool {
	return p.When == "" || values[p.When] != "" && values[p.When] != "false"
}

func (p *patch) apply(objects contract.Set, values map[string]string) (contract.Set, error) {
	if !p.isOn(values) {
		return objects, nil
	}
	if p.Add != "" {
		added, err := p.body.Objects(values)
		return append(objects, added...), err
	}
	name, err := p.name.Text(values)
	if err != nil {
		return nil, err
	}
	targets := objects.Where(func(o contract.Object) bool { return o.GetKind() == p.Target.Kind && matches(name, o.GetName()) })
	p.tried, p.matched = true, p.matched || len(targets) > 0
	switch {
	case p.Drop:
		return objects.Without(targets...), nil
	case p.Rename != "":
		if len(targets) > 1 {
			return nil, problem.At(p.file, 0, "%d objects would get the same name; give the target a name", len(targets))
		}
		newName, err := p.body.Text(values)
		if len(targets) == 1 && err == nil {
			objects.Rename(map[contract.Object]string{targets[0]: newName})
		}
		return objects, err
	}
	body, err := p.body.Value(values)
	if err != nil {
		return nil, err
	}
	for _, o := range targets {
		if err := p.change(o, body); err != nil {
			return nil, problem.At(p.file, 0, "cannot patch %s: %v", contract.LinkTo(o), err)
		}
	}
	return objects, nil
}

func (p *patch) change(o contract.Object, body any) error {
	document, documentErr := json.Marshal(o.Object)
	change, changeErr := json.Marshal(body)
	err := cmp.Or(documentErr, changeErr)
	if err != nil {
		return err
	}
	if p.Merge != "" {
		document, err = jsonpatch.MergePatch(document, change)
	} else {
		var operations jsonpatch.Patch
		operations, err = jsonpatch.DecodePatch(change)
		if err == nil {
			options := jsonpatch.NewApplyOptions()
			options.EnsurePathExistsOnAdd, options.AccumulatedCopySizeLimit = true, 1<<20
			document, err = operations.ApplyWithOptions(document, options)
		}
	}
	if err != nil {
		return err
	}
	patched := &unstructured.Unstructured{}
	err = patched.UnmarshalJSON(document)
	if err != nil || contract.LinkTo(patched) != contract.LinkTo(o) || patched.GetNamespace() != o.GetNamespace() {
		return problem.New("it may not change the object's kind, name or namespace; use rename, or drop and add")
	}
	o.Object = patched.Object
	return nil
}

// unmatchedPatches returns a problem for each patch whose target was never found, as happens when a provider renames an
// object. It accepts that in a Go template, whose objects can depend on its input.
func (t *template) unmatchedPatches() (problems []error) {
	for _, p := range t.patches {
		if p.tried && !p.matched && !t.isGo {
			problems = append(problems, problem.At(p.file, 0, "the template has no %s named %s; correct the target, or remove the patch",
				p.Target.Kind, cmp.Or(p.Target.Name, "anything")))
		}
	}
	return problems
}
