package workload

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

const defaultValuesKey = "values.yaml"

// secretValues merges the record's valuesFrom.
func secretValues(ctx context.Context, in Input) (map[string]any, error) {
	var merged map[string]any
	var problems []error
	for i, source := range in.Record.Spec.Platform.ValuesFrom {
		field := fmt.Sprintf("spec.platform.valuesFrom[%d]", i)
		secret, err := in.ReadSecret(ctx, source.SecretRef.Name)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", field, err))
			continue
		}
		values, err := readValues(field, source, secret.Data)
		merged = loader.MergeMaps(merged, values)
		problems = append(problems, problem.InSecret(in.Record.Namespace, source.SecretRef.Name, err))
	}
	return merged, errors.Join(problems...)
}

func readValues(field string, source v1.ValuesSource, data map[string][]byte) (map[string]any, error) {
	key := cmp.Or(source.SecretRef.Key, defaultValuesKey)
	content, ok := data[key]
	switch {
	case len(data) == 0:
		return nil, problem.Field(field, "Secret %s is empty; put the values under its key %q", source.SecretRef.Name, key)
	case !ok:
		return nil, problem.Field(field, "Secret %s has no key %q; set secretRef.key to one of %q",
			source.SecretRef.Name, key, slices.Sorted(maps.Keys(data)))
	}
	where := fmt.Sprintf("key %s of Secret %s", key, source.SecretRef.Name)
	if source.TargetPath == "" {
		values, err := parseMap(content)
		if err != nil {
			// The parser's message can quote the content, which is a secret.
			if at, ok := errors.AsType[*problem.Problem](err); ok && at.Line > 0 {
				where = fmt.Sprintf("line %d in %s", at.Line, where)
			}
			return nil, problem.Field(field, "%s cannot be read as one YAML map; correct it, put values such as 1.30 and 0123 in quotes, "+
				"or set targetPath to take it all as one string", where)
		}
		// A secret store that fails leaves an empty key, and the platform's defaults could uninstall what the values turned on.
		if values == nil {
			return nil, problem.Field(field, "%s is empty; put the values back, or write {} there to take the platform's defaults", where)
		}
		return values, nil
	}
	path := splitPath(source.TargetPath)
	switch {
	case slices.Contains(path, "") || strings.ContainsAny(source.TargetPath, "[]"):
		return nil, problem.Field(field+".targetPath", `%q is not a path of keys such as database.password; write a dot inside a key as \.`,
			source.TargetPath)
	case len(bytes.TrimSpace(content)) == 0:
		return nil, problem.Field(field, "%s is empty; put the value back, or set an empty string under spec.platform.values", where)
	case !utf8.Valid(content):
		return nil, problem.Field(field, "%s is not text; store it as base64", where)
	}
	values := map[string]any{path[len(path)-1]: string(content)}
	for _, key := range slices.Backward(path[:len(path)-1]) {
		values = map[string]any{key: values}
	}
	return values, nil
}

func parseMap(content []byte) (values map[string]any, err error) {
	documents, err := yamlfile.Parse(defaultValuesKey, content)
	switch {
	case err != nil || len(documents) == 0:
		return nil, err
	case len(documents) > 1:
		return nil, errors.New("more than one document")
	}
	err = documents[0].Decode(&values)
	return values, err
}

// splitPath splits at each dot that has no backslash before it.
func splitPath(path string) []string {
	var keys []string
	for part := range strings.SplitSeq(path, ".") {
		if last := len(keys) - 1; last >= 0 && strings.HasSuffix(keys[last], `\`) {
			keys[last] = strings.TrimSuffix(keys[last], `\`) + "." + part
			continue
		}
		keys = append(keys, part)
	}
	return keys
}
