package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// node is a CRD or a part of one. It is untyped, so that a keyword which no rule knows still counts as a change.
type node = map[string]any

func child(n node, key string) node { c, _ := n[key].(node); return c }
func list(n node, key string) []any { l, _ := n[key].([]any); return l }

// without returns the items of a that are not in b.
func without(a, b []any) []any {
	return slices.DeleteFunc(slices.Clone(a), func(x any) bool {
		return slices.ContainsFunc(b, func(y any) bool { return reflect.DeepEqual(x, y) })
	})
}

func checkCRDs(_ context.Context, base, head string) ([]string, error) {
	return compare(base, head, readCRDs, crdBreaks)
}

// readCRDs returns each CRD's spec by its kind.
func readCRDs(dir string) (map[string]node, error) {
	files, _ := filepath.Glob(filepath.Join(dir, "templates", "crds", "*.yaml"))
	if len(files) == 0 {
		return nil, errors.New("templates/crds holds no CRD")
	}
	specs := map[string]node{}
	for _, file := range files {
		var crd struct{ Spec node }
		data, err := os.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(data, &crd)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		specs[fmt.Sprint(child(crd.Spec, "names")["kind"])] = crd.Spec
	}
	return specs, nil
}

type findings []string

func (f *findings) add(where, format string, a ...any) {
	*f = append(*f, where+": "+fmt.Sprintf(format, a...))
}

func crdBreaks(old, now map[string]node) []string {
	var found findings
	for kind, was := range old {
		is := now[kind]
		if is == nil {
			found.add(kind, "removed")
			continue
		}
		for _, key := range []string{"group", "scope"} {
			found.same(kind, key, was, is)
		}
		found.same(kind, "plural", child(was, "names"), child(is, "names"))
		for _, key := range []string{"shortNames", "categories"} {
			if lost := without(list(child(was, "names"), key), list(child(is, "names"), key)); len(lost) > 0 {
				found.add(kind, "%s lost %v", key, lost)
			}
		}
		served := servedVersions(is)
		for name, version := range servedVersions(was) {
			if served[name] == nil {
				found.add(kind, "version %s is no longer served", name)
				continue
			}
			for subresource := range child(version, "subresources") {
				found.same(kind, subresource, child(version, "subresources"), child(served[name], "subresources"))
			}
			found.schema(kind, child(child(version, "schema"), "openAPIV3Schema"), child(child(served[name], "schema"), "openAPIV3Schema"))
		}
	}
	return found
}

func servedVersions(spec node) map[any]node {
	served := map[any]node{}
	for _, item := range list(spec, "versions") {
		if version, _ := item.(node); version["served"] == true {
			served[version["name"]] = version
		}
	}
	return served
}

func (f *findings) same(where, key string, old, now node) {
	if !reflect.DeepEqual(old[key], now[key]) {
		f.changed(where, key, old, now)
	}
}

func (f *findings) changed(where, key string, old, now node) {
	show := func(value any) string { return strings.Replace(fmt.Sprint(value), "<nil>", "none", 1) }
	f.add(where, "%s changed from %s to %s", key, show(old[key]), show(now[key]))
}

// schema finds what refuses an object that was accepted, or gives it another meaning.
func (f *findings) schema(where string, old, now node) {
	keywords := maps.Clone(old)
	maps.Copy(keywords, now)
	for key := range keywords {
		was, is := old[key], now[key]
		switch key {
		case "description", "title", "example":
		case "properties":
			for name := range child(old, key) {
				if field := child(child(now, key), name); field == nil {
					f.add(where+"."+name, "removed")
				} else {
					f.schema(where+"."+name, child(child(old, key), name), field)
				}
			}
		case "items", "additionalProperties":
			if child(old, key) == nil || child(now, key) == nil {
				f.same(where, key, old, now)
			} else {
				f.schema(where+"[*]", child(old, key), child(now, key))
			}
		case "required":
			for _, name := range without(list(now, key), list(old, key)) {
				f.add(fmt.Sprint(where, ".", name), "newly required")
			}
		case "enum":
			if is != nil && (was == nil || len(without(list(old, key), list(now, key))) > 0) {
				f.changed(where, key, old, now)
			}
		case "maximum", "maxLength", "maxItems", "maxProperties":
			if is != nil && (was == nil || is.(float64) < was.(float64)) {
				f.changed(where, key, old, now)
			}
		case "minimum", "minLength", "minItems", "minProperties":
			if is != nil && (was == nil || is.(float64) > was.(float64)) {
				f.changed(where, key, old, now)
			}
		case "pattern", "format":
			if is != nil {
				f.same(where, key, old, now)
			}
		case "x-kubernetes-validations":
			for _, rule := range without(rules(list(now, key)), rules(list(old, key))) {
				f.add(where, "new rule: %s", rule)
			}
		default:
			f.same(where, key, old, now)
		}
	}
}

func rules(validations []any) (texts []any) {
	for _, item := range validations {
		validation, _ := item.(node)
		texts = append(texts, validation["rule"])
	}
	return texts
}
