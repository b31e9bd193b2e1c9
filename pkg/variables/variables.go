// Package variables reads, edits and validates records (WorkloadClusters). It needs no cluster.
package variables

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// Read returns the validated records in a YAML or JSON file, or every problem with its line and field. The output of
// "kubectl get" gives the same record as the file that created it, and a version may have a leading "v" or not. A record
// that names no namespace is left without one.
func Read(name string, data []byte) ([]*v1.WorkloadCluster, error) {
	docs, err := yamlfile.Parse(name, data)
	if err != nil {
		return nil, err
	}
	if len(docs) == 0 {
		return nil, problem.At(name, 0, `the file has no record; "slipway new" prints one to start from`)
	}
	records, problems := make([]*v1.WorkloadCluster, len(docs)), make([]error, len(docs))
	for i, doc := range docs {
		records[i], problems[i] = kinds.Record(doc)
		if problems[i] == nil {
			problems[i] = doc.Locate(Check(records[i]))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return records, nil
}

var listIndex = regexp.MustCompile(`\[[0-9]*\]$`)

// SetValue sets one of a record's platform values. The path is keys joined by dots; `\.` is a dot within a key.
func SetValue(record *v1.WorkloadCluster, path string, value any) error {
	if record.Spec.Platform == nil && record.Spec.Channel != nil {
		record.Spec.Platform = &v1.PlatformSelection{}
	}
	platform := record.Spec.Platform
	if platform == nil {
		return problem.Field("spec.platform", "is not set, so there is no platform to take the value %s", path)
	}
	keys := strings.Split(strings.ReplaceAll(path, `\.`, "\x00"), ".")
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(key, "\x00", ".")
	}
	if slices.Contains(keys, "") || slices.ContainsFunc(keys, listIndex.MatchString) {
		return problem.New("%q is no path to a value; join keys with dots, as in ingress.replicas, and set lists in the file", path)
	}
	values := map[string]any{}
	if platform.Values != nil && len(platform.Values.Raw) > 0 {
		if err := kjson.Unmarshal(platform.Values.Raw, &values); err != nil || values == nil {
			return problem.Field("spec.platform.values", "must be a map")
		}
	}
	parent, last := values, len(keys)-1
	for i, key := range keys[:last] {
		if parent[key] == nil {
			parent[key] = map[string]any{}
		}
		var isMap bool
		parent, isMap = parent[key].(map[string]any)
		if !isMap {
			return problem.Field("spec.platform.values."+strings.Join(keys[:i+1], "."), "is no map, so %s cannot be set", path)
		}
	}
	parent[keys[last]] = value
	raw, err := json.Marshal(values)
	if err != nil {
		return problem.Field("spec.platform.values."+path, "%v", err)
	}
	platform.Values = &apiextensionsv1.JSON{Raw: raw}
	return nil
}
