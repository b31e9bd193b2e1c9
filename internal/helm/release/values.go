package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// errNoValues marks a missing valuesFrom source, which an earlier step may still create.
var errNoValues = errors.New("make it in an earlier step, or mark it optional")

// resolve pins the chart's version and digest, and merges the values. With errNoValues, the request still has its chart.
func resolve(ctx context.Context, t target) (request, error) {
	t, err := resolveChart(ctx, t)
	if err != nil {
		return request{}, err
	}
	values, err := mergeValues(ctx, t)
	return request{target: t, values: values}, err
}

func resolveChart(ctx context.Context, t target) (_ target, err error) {
	if t.Chart.Digest == "" || t.Chart.Version == "" {
		t.Chart, err = t.options.Charts.Resolve(ctx, t.Chart)
	}
	return t, err
}

// mergeValues merges in the order that Flux documents: whole documents, then inline values, then single values with a
// targetPath. It does not call chartutil.ChartValuesFromReferences, which parses documents with no limit on aliases,
// rounds large integers, and lets inline values and later documents override a targetPath.
func mergeValues(ctx context.Context, t target) (map[string]any, error) {
	values := map[string]any{}
	singles := map[int]string{}
	for i, from := range t.Spec.ValuesFrom {
		text, found, err := readValues(ctx, t, from)
		switch {
		case err != nil:
			return nil, err
		case !found && !from.Optional:
			return nil, fmt.Errorf("valuesFrom: no key %s in %s %s/%s; %w",
				from.GetValuesKey(), from.Kind, t.Spec.StorageNamespace, from.Name, errNoValues)
		case !found:
		case from.TargetPath != "":
			singles[i] = text
		default:
			field := fmt.Sprintf("valuesFrom[%d]", i)
			if err := chart.CheckAliases(ctx, field, []byte(text)); err != nil {
				return nil, err
			}
			document, err := parseValues([]byte(text), field)
			if err != nil {
				return nil, err
			}
			if from.Kind == "Secret" && t.standIn != nil {
				document = t.standIn.Values(document)
			}
			values = chartutil.MergeMaps(values, document)
		}
	}
	if t.Spec.Values != nil {
		inline, err := parseValues(t.Spec.Values.Raw, "values")
		if err != nil {
			return nil, err
		}
		values = chartutil.MergeMaps(values, inline)
	}
	for _, i := range slices.Sorted(maps.Keys(singles)) {
		from := t.Spec.ValuesFrom[i]
		if from.Kind == "Secret" && t.standIn != nil {
			singles[i] = t.standIn.Text(from.TargetPath, singles[i])
		}
		set := chartutil.ReplacePathValue
		if from.Literal {
			set = chartutil.ReplacePathLiteralValue
		}
		if set(values, from.TargetPath, singles[i]) != nil { // The error is dropped, because it quotes a part of the value.
			return nil, problem.Field(fmt.Sprintf("valuesFrom[%d]", i),
				"the value cannot be set at %s as `helm --set` would; set literal: true to take it as it is", from.TargetPath)
		}
	}
	return values, nil
}

func readValues(ctx context.Context, t target, from helmv2.ValuesReference) (text string, found bool, err error) {
	if from.Kind == "Secret" {
		redact.MarkSensitive(ctx)
		var secret corev1.Secret
		err = t.cluster.client.GetInto(ctx, object.NewRef(gvr.Secret, t.Spec.StorageNamespace, from.Name), &secret)
		data, has := secret.Data[from.GetValuesKey()]
		text, found = string(data), has
	} else {
		var config corev1.ConfigMap
		err = t.cluster.client.GetInto(ctx, object.NewRef(gvr.ConfigMap, t.Spec.StorageNamespace, from.Name), &config)
		text, found = config.Data[from.GetValuesKey()]
	}
	if object.IsAbsent(err) {
		return "", false, nil
	}
	return text, found, err
}

// parseValues reads values as Helm does, with numbers as float64, and refuses an integer that float64 would round.
func parseValues(text []byte, field string) (map[string]any, error) {
	var values map[string]any
	if !json.Valid(text) {
		converted, err := yaml.YAMLToJSON(text)
		if err != nil {
			return nil, problem.Field(field, "is not valid YAML") // The parser's error may quote a secret.
		}
		text = converted
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&values) != nil {
		return nil, problem.Field(field, "must be a map")
	}
	var problems []error
	replaceScalars(values, field, func(path string, value any) any {
		number, isNumber := value.(json.Number)
		if !isNumber {
			return value
		}
		whole, err := number.Int64()
		if !strings.ContainsAny(number.String(), ".eE") && (err != nil || whole > 1<<53 || whole < -1<<53) {
			problems = append(problems, problem.Field(path, "Helm would round an integer this large; put it in quotes"))
		}
		rounded, _ := number.Float64() // Out of range gives infinity, which Helm refuses.
		return rounded
	})
	return values, errors.Join(problems...)
}

// replaceScalars replaces each scalar in place, in a fixed order. Paths are written as for `helm --set`.
func replaceScalars(value any, path string, replace func(path string, scalar any) any) any {
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			v[key] = replaceScalars(v[key], strings.TrimPrefix(path+"."+strings.ReplaceAll(key, ".", `\.`), "."), replace)
		}
	case []any:
		for i := range v {
			v[i] = replaceScalars(v[i], fmt.Sprintf("%s[%d]", path, i), replace)
		}
	default:
		return replace(path, value)
	}
	return value
}

// upgradeValues returns a copy of the values that an upgrade from last, which may be nil, would store.
func upgradeValues(req request, last *helmrelease.Release) map[string]any {
	values := chart.CopyValues(req.values)
	if last != nil && req.Spec.Upgrade.PreserveValues {
		return util.CoalesceTables(values, withoutConflicts(last.Config, values))
	}
	return values
}

// withoutConflicts returns a copy of defaults that lacks each key where only one of defaults and values has a map. Helm
// ignores such a default when it merges the two, and prints it to the process's logger, although it may be a secret.
func withoutConflicts(defaults, values map[string]any) map[string]any {
	out := chart.CopyValues(defaults)
	for key, value := range values {
		defaultMap, defaultIsMap := out[key].(map[string]any)
		valueMap, valueIsMap := value.(map[string]any)
		switch {
		case defaultIsMap && valueIsMap:
			out[key] = withoutConflicts(defaultMap, valueMap)
		case defaultIsMap != valueIsMap && value != nil:
			delete(out, key)
		}
	}
	return out
}
