package dashboard

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// filter is the query of the fleet's URL:
//
//	q        a part of NAMESPACE/NAME
//	labels   a label selector
//	group    "namespace", "channel", or "label:KEY"
//	in       one group; "" is the clusters that have none
//	version  a version that the cluster runs
//	show     one of concerns, or "Any"
//	page     counts from 1
type filter struct{ url.Values }

// With returns the URL of the fleet's first page with some parameters set, given as keys and values in turn.
func (f filter) With(pairs ...string) string {
	next := maps.Clone(f.Values)
	next.Del("page")
	for pair := range slices.Chunk(pairs, 2) {
		next.Set(pair[0], pair[1])
	}
	return "/?" + next.Encode()
}

// Without returns the URL of the fleet's first page without one parameter.
func (f filter) Without(key string) string {
	next := filter{maps.Clone(f.Values)}
	next.Del(key)
	return next.With()
}

func (f filter) groupOf(c *cluster) string {
	if key, isLabel := strings.CutPrefix(f.Get("group"), "label:"); isLabel {
		return c.Labels[key]
	}
	switch {
	case f.Get("group") == "namespace":
		return c.Namespace
	case f.Get("group") == "channel" && c.Spec.Channel != nil:
		return c.ChannelKey().String()
	}
	return ""
}

// apply returns the clusters that match, and those of them that also match "show".
func (f filter) apply(all []*cluster) (matching, shown []*cluster, _ error) {
	selector, err := labels.Parse(f.Get("labels"))
	if err != nil {
		return nil, nil, fmt.Errorf("the labels are not a selector such as env=prod,ring!=canary: %w", err)
	}
	text, wanted, show := strings.ToLower(strings.TrimSpace(f.Get("q"))), f.Get("version"), f.Get("show")
	for _, c := range all {
		switch {
		case !strings.Contains(c.Namespace+"/"+c.Name, text), !selector.Matches(labels.Set(c.Labels)), f.Has("in") && f.groupOf(c) != f.Get("in"):
		case wanted != "" && !slices.ContainsFunc(c.Versions[:], func(v runningVersion) bool { return v.Running == wanted }):
		case show == "" || show == "Any" && len(c.Concerns) > 0 || c.has(show):
			matching, shown = append(matching, c), append(shown, c)
		default:
			matching = append(matching, c)
		}
	}
	return matching, shown, nil
}
