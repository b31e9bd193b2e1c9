package render

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

// executor fills in a template for the scopes of one record, and tracks the variables that are missing.
type executor struct {
	template *template
	record   *v1.WorkloadCluster
	secrets  map[string]string
	// standIns gives a stand-in to each variable that is not set, because it may come from a Secret that was not read.
	standIns bool

	// cache holds outputs by their variables, so that scopes with the same variables share one. cacheSize is in bytes.
	cache     map[string]*output
	cacheSize int
	// missing holds, for each variable that is not set, the scopes that need it.
	missing map[string][]scope
}

func newExecutor(t *template, record *v1.WorkloadCluster, secrets map[string]string, standIns bool) *executor {
	return &executor{
		template: t, record: record, secrets: secrets, standIns: standIns, cache: map[string]*output{}, missing: map[string][]scope{},
	}
}

// output holds the template's patched objects for one scope. Scopes share the objects, so copy one before changing it.
type output struct {
	scope   scope
	objects contract.Set
	// unset maps a marker to the required variable that it replaced. The variable is reported only if its marker is in
	// an object that the builder uses, because a variable that only workers need may be set by each pool.
	unset map[string]string
}

// errMissingVariables stops a build. The user sees the executor's missingProblems in its place.
var errMissingVariables = problem.New("variables are missing")

// render returns the output for one scope.
func (e *executor) render(ctx context.Context, s scope) (*output, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	values, err := e.values(s)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%q", values)
	if e.template.isGo && s.pool != nil { // A Go template can also read .Pool.
		key += s.pool.Name
	}
	if cached := e.cache[key]; cached != nil {
		return &output{scope: s, objects: cached.objects, unset: cached.unset}, nil
	}
	out := &output{scope: s, unset: map[string]string{}}
	for _, name := range templates.Missing(e.template.variablesInUse(values), values) {
		values[name] = standIn(name)
		if !e.standIns {
			values[name] = fmt.Sprintf("slipwayunset%dx", len(out.unset))
			out.unset[values[name]] = name
		}
	}
	seen := map[string]bool{}
	out.objects, err = e.executePatched(ctx, s, values, seen)
	if len(out.unset) > 0 && problem.Is(err) { // A marker may have caused the error.
		e.addMissing(s, slices.Collect(maps.Values(out.unset))...)
		return nil, errMissingVariables
	}
	if err != nil {
		return nil, err
	}
	if err := e.checkShell(ctx, s, values, out.objects); err != nil {
		return nil, err
	}
	e.cacheSize += memorySize(out.objects)
	if e.cacheSize > maxCacheSize {
		return nil, problem.At(e.template.file, 0,
			"its objects for all pools together pass the limit of 256 MiB; move its add-ons to a platform, or use fewer pools")
	}
	for marker, name := range out.unset {
		if !seen[marker] { // The template transformed the marker, so any object may depend on the variable.
			e.addMissing(s, name)
		}
	}
	e.cache[key] = out
	return out, nil
}

// maxCacheSize limits the memory of one render's outputs, which are all kept until it ends.
const maxCacheSize = 256 << 20

// memorySize returns the approximate number of bytes that a value takes in memory.
func memorySize(value any) (size int) {
	const perMap, perValue = 320, 32
	switch value := value.(type) {
	case contract.Set:
		for _, o := range value {
			size += memorySize(o.Object)
		}
	case map[string]any:
		size = perMap
		for key, field := range value {
			size += len(key) + memorySize(field)
		}
	case []any:
		for _, item := range value {
			size += memorySize(item)
		}
	case string:
		size = len(value)
	}
	return size + perValue
}

// executePatched fills in the template and applies its patches. It adds to seen each marker that is in an object before
// or after the patches.
func (e *executor) executePatched(ctx context.Context, s scope, values map[string]string, seen map[string]bool) (contract.Set, error) {
	objects, err := e.execute(ctx, s, values)
	if err != nil {
		return nil, err
	}
	findMarkers := func() {
		if slices.ContainsFunc(slices.Collect(maps.Values(values)), markerPattern.MatchString) {
			maps.Copy(seen, markersIn(objects))
		}
	}
	findMarkers()
	for _, o := range objects {
		dropNulls(o.Object)
	}
	for _, p := range e.template.patches {
		objects, err = p.apply(objects, values)
		if err != nil {
			return nil, err
		}
	}
	findMarkers()
	// The record's namespace already exists, and must not be deleted with the record.
	objects = objects.Where(func(o contract.Object) bool { return o.GetKind() != "Namespace" || o.GetName() != e.record.Namespace })
	for _, o := range objects {
		if o.GetName() == "" {
			return nil, problem.At(e.template.file, 0, "a %s has no metadata.name, or one that is not a string", o.GetKind())
		}
		dropNulls(o.Object)
		delete(o.Object, "status")
	}
	if revision := values[machineRevision]; revision != "" {
		for _, part := range machineParts(objects) {
			annotate(part.object.Object, revisionAnnotation, revision)
		}
	}
	return objects, e.setNamespaces(objects)
}

var markerPattern = regexp.MustCompile(`(?i)slipwayunset[0-9]+x`)

func markersIn(objects contract.Set) map[string]bool {
	text, _ := json.Marshal(objects) // They came from JSON.
	found := map[string]bool{}
	for _, marker := range markerPattern.FindAll(text, -1) {
		found[strings.ToLower(string(marker))] = true
	}
	return found
}

// markUsed records that objects from an output are part of the result, so any marker in them is a missing variable.
func (e *executor) markUsed(out *output, objects contract.Set) {
	if len(out.unset) == 0 {
		return
	}
	for marker := range markersIn(objects) {
		if name := out.unset[marker]; name != "" {
			e.addMissing(out.scope, name)
		}
	}
}

// setNamespaces moves objects into the record's namespace, as clusterctl does, unless the template's spec.outside lists them.
func (e *executor) setNamespaces(objects contract.Set) error {
	var problems []error
	for _, o := range objects {
		i := slices.IndexFunc(e.template.spec.Outside, func(rule v1.OutsideObject) bool {
			name := strings.NewReplacer("${CLUSTER_NAME}", e.record.Name, "${NAMESPACE}", e.record.Namespace).Replace(rule.Name)
			return rule.Kind == o.GetKind() && matches(name, o.GetName()) && (rule.Namespace == "" || rule.Namespace == o.GetNamespace())
		})
		switch {
		case i >= 0:
			o.SetNamespace(e.template.spec.Outside[i].Namespace)
		case o.GetKind() == "Namespace":
			problems = append(problems, problem.At(e.template.file, 0, "makes Namespace %s, which is outside the record's; "+
				"list it under the template's spec.outside, or drop it with a patch", o.GetName()))
		default:
			o.SetNamespace(e.record.Namespace)
		}
	}
	for _, o := range objects {
		for _, reference := range contract.References(o) {
			target := objects.Find(reference.Link)
			if target != nil && reference.Fields["namespace"] != nil && target.GetNamespace() != "" {
				reference.Fields["namespace"] = target.GetNamespace()
			}
		}
	}
	return errors.Join(problems...)
}

// matches reports whether a name matches a glob pattern. The empty pattern matches every name.
func matches(pattern, name string) bool {
	fits, _ := path.Match(pattern, name)
	return pattern == "" || fits
}

// dropNulls removes null fields. They mean nothing on creation, and a server-side apply would claim or clear the field.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return field == nil })
		for _, field := range value {
			dropNulls(field)
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}

// section returns the map at a dotted path, and creates the maps that are missing.
func section(fields map[string]any, path string) map[string]any {
	for key := range strings.SplitSeq(path, ".") {
		next, ok := fields[key].(map[string]any)
		if !ok {
			next = map[string]any{}
			fields[key] = next
		}
		fields = next
	}
	return fields
}

func annotate(fields map[string]any, key, value string) {
	section(fields, "metadata.annotations")[key] = value
}
