package chart

import (
	"fmt"
	"reflect"
	"slices"
)

// The subprocess has no client for the cluster. So a template's lookup first returns nothing, and its arguments are sent back
// with the result. Render then makes the lookups, and renders again if any of them found something.
const (
	maxLookups = 5000
	// maxRenders allows for lookups whose arguments come from the results of earlier ones.
	maxRenders = 10
)

// LookupFunc implements the lookup function of templates.
type LookupFunc func(apiVersion, kind, namespace, name string) (map[string]any, error)

// lookupArgs holds the apiVersion, kind, namespace and name of a lookup.
type lookupArgs [4]string

// lookupCache holds the results of one Render's lookups, and the lookups that have no result yet.
type lookupCache struct {
	Known      map[lookupArgs]map[string]any
	unresolved []lookupArgs
}

// lookup runs in the subprocess.
func (c *lookupCache) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	args := lookupArgs{apiVersion, kind, namespace, name}
	found, known := c.Known[args]
	if !known && !slices.Contains(c.unresolved, args) {
		c.unresolved = append(c.unresolved, args)
	}
	if len(c.Known)+len(c.unresolved) > maxLookups {
		return nil, fmt.Errorf("the chart makes more than the limit of %d different lookups; "+
			"list the objects with one lookup instead", maxLookups)
	}
	return CopyValues(found), nil
}

// resolve makes the lookups, and reports whether any result differs from the empty one that the last render got.
func (c *lookupCache) resolve(unresolved []lookupArgs, lookup LookupFunc) (changed bool, err error) {
	for _, args := range unresolved {
		found, err := lookup(args[0], args[1], args[2], args[3])
		if err != nil {
			return false, fmt.Errorf("the chart's lookup of a %s: %w", args[1], err)
		}
		c.Known[args], changed = found, changed || len(found) > 0
	}
	return changed, nil
}

// SameLookups makes the render's lookups again, and reports whether each gives the answer that the templates got.
func (r Rendered) SameLookups(lookup LookupFunc) bool {
	for args, before := range r.lookups {
		if now, err := lookup(args[0], args[1], args[2], args[3]); err != nil || !reflect.DeepEqual(before, now) {
			return false
		}
	}
	return true
}
