package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

const (
	maxFields = 20
	maxValue  = 120
)

// diffSpecs returns the first maxFields fields that differ, and a phrase that counts the rest.
func diffSpecs(before, after *v1.WorkloadClusterSpec) (fields []Field, rest string) {
	fields = diffFields(before, after)
	if len(fields) > maxFields {
		return fields[:maxFields], fmt.Sprintf("%d more fields changed", len(fields)-maxFields)
	}
	return fields, ""
}

// diffFields compares two effective specs, apart from their assignments and holds. Versions come first.
func diffFields(before, after *v1.WorkloadClusterSpec) []Field {
	return diffFlat(flattenSpec(*before), flattenSpec(*after))
}

// DiffVersions compares two sets of versions and values. Versions come first.
func DiffVersions(before, after v1.Versions) []Field {
	flat := func(v v1.Versions) map[string]string {
		site := v1.SiteIn(v.Values)
		v.Values = v1.WithSite(v.Values, nil)
		fields := flattenJSON(struct {
			v1.Versions
			Site *v1.Site `json:"site,omitempty"`
		}{v, site})
		maps.DeleteFunc(fields, func(path, value string) bool { return value == "{}" && (path == "" || path == "values") })
		return fields
	}
	return diffFlat(flat(before), flat(after))
}

func diffFlat(from, to map[string]string) (fields []Field) {
	for _, path := range sets.List(sets.KeySet(from).Union(sets.KeySet(to))) {
		if from[path] != to[path] {
			fields = append(fields, Field{Path: shorten(path, maxValue), From: shorten(from[path], maxValue), To: shorten(to[path], maxValue)})
		}
	}
	rank := func(f Field) int {
		return slices.Index([]string{"template.version", "kubernetesVersion", "platform.version"}, f.Path)
	}
	slices.SortStableFunc(fields, func(a, b Field) int { return rank(b) - rank(a) })
	return fields
}

// flattenSpec maps the path of each value to its JSON.
func flattenSpec(spec v1.WorkloadClusterSpec) map[string]string {
	if shared := spec.SharedValues(); shared != nil && spec.Platform != nil {
		spec.Platform = spec.Platform.DeepCopy()
		spec.Platform.Values = v1.MergeValues(shared, spec.Platform.Values)
	}
	spec.Assigned, spec.Holds = nil, nil
	return flattenJSON(spec)
}

func flattenJSON(value any) map[string]string {
	var content any
	encoded, _ := json.Marshal(value) // It came from JSON.
	_ = kjson.Unmarshal(encoded, &content)
	flat := map[string]string{}
	flatten(flat, "", content)
	return flat
}

func flatten(into map[string]string, path string, value any) {
	if fields, _ := value.(map[string]any); len(fields) > 0 {
		for key, field := range fields {
			// A key with a dot is quoted, so that no two fields have one path.
			if strings.Contains(key, ".") {
				key = fmt.Sprintf("%q", key)
			}
			flatten(into, strings.TrimPrefix(path+"."+key, "."), field)
		}
		return
	}
	if pools, isList := value.([]any); isList && path == "nodePools" {
		for _, pool := range pools {
			flatten(into, fmt.Sprintf("%s[%s]", path, pool.(map[string]any)["name"]), pool)
		}
		return
	}
	encoded, _ := json.Marshal(value) // It came from JSON.
	into[path] = string(encoded)
	// A string is shown without quotes, unless it would then read as another type.
	if text, _ := value.(string); text != "" && !json.Valid([]byte(text)) {
		into[path] = text
	}
}

// diffHolds returns a copy of base for each hold that was lifted, placed or changed.
func diffHolds(base Entry, before, after []v1.Hold) (entries []Entry) {
	for _, hold := range before {
		if slices.ContainsFunc(after, func(h v1.Hold) bool { return h.Step == hold.Step }) {
			continue
		}
		lifted := base
		lifted.Kind, lifted.Summary = Unhold, shorten(hold.Step, maxText)
		if hold.Expired(base.Time) {
			lifted.Summary, lifted.Actor, lifted.Generations = lifted.Summary+": the hold expired", Actor{}, Span{}
		}
		entries = append(entries, lifted)
	}
	for _, hold := range after {
		if slices.ContainsFunc(before, func(h v1.Hold) bool { return equality.Semantic.DeepEqual(h, hold) }) {
			continue
		}
		placed := base
		placed.Kind, placed.Summary = Hold, hold.Step
		if hold.Until != nil {
			placed.Summary += " until " + hold.Until.UTC().Format(time.RFC3339)
		}
		placed.Summary = shorten(placed.Summary+": "+cmp.Or(hold.Reason, "no reason given"), maxText)
		if hold.By != "" {
			placed.Actor, placed.Generations = Actor{By: hold.By, Verified: true}, Span{}
		}
		entries = append(entries, placed)
	}
	return entries
}

func joinPhrases(a, b string) string { return strings.TrimPrefix(a+"; "+b, "; ") }

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
