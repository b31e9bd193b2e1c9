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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/pullsecret"
	"slipway.dev/slipway/internal/workload/secretgen"
)

// desired is what the record asks for, rendered.
type desired struct {
	// bundle is empty when the record has no platform.
	bundle   *platform.Bundle
	delivery delivery
	// namespaces are the bundle's and the delivery's.
	namespaces  []platform.Namespace
	pullSecrets *pullsecret.Set
	// lookup and generated hold what the bundle read from the cluster. They are nil in an offline render.
	lookup    *clusterLookup
	generated *secretgen.Secrets
}

// render renders the record, and reports the problems of its platform and of its pull secrets together.
func render(ctx context.Context, s *scope) (*desired, error) {
	d := &desired{}
	var live platform.Input
	if s.client != nil {
		d.lookup, d.generated = newClusterLookup(s.client), secretgen.New(s.client, s.owner, madeSecrets(s.stored))
		live = platform.Input{Lookup: d.lookup.lookup, APIVersions: d.lookup.apiVersions, Generated: d.generated.Data}
	}
	var platformErr, pullSecretsErr error
	d.bundle, platformErr = renderBundle(ctx, s.in, live)
	if platformErr == nil {
		d.delivery, platformErr = newDelivery(ctx, s, helmOptions(s, d.bundle))
	}
	if platformErr == nil {
		sameName := func(a, b platform.Namespace) bool { return a.Name == b.Name }
		d.namespaces = union(d.bundle.Namespaces, d.delivery.info().namespaces, sameName)
	}
	pull := pullsecret.Input{Wanted: s.in.Record.Spec.ImagePullSecrets, Read: s.in.ReadSecret}
	for _, namespace := range d.namespaces {
		pull.Namespaces = append(pull.Namespaces, namespace.Name)
	}
	d.pullSecrets, pullSecretsErr = pullsecret.Resolve(ctx, pull)
	return d, errors.Join(platformErr, pullSecretsErr)
}

// renderBundle renders the record's platform. live holds the functions that ask the cluster, if there is one.
func renderBundle(ctx context.Context, in Input, live platform.Input) (*platform.Bundle, error) {
	if in.Platform == nil {
		return &platform.Bundle{}, nil
	}
	var unsupported, err error
	if in.Cluster.KubernetesVersion != "" {
		unsupported = in.Platform.Supports(in.Cluster.KubernetesVersion)
	}
	live.Selection, live.SharedValues, live.Cluster = *in.Record.Spec.Platform, v1.WithSite(in.Record.Spec.SharedValues(), nil), in.Cluster
	if in.ReadSecret != nil {
		if !in.mirrorsCharts() {
			live.SourceSecret = in.sourceSecret
		}
		live.SecretValues, err = secretValues(ctx, in)
		if err != nil {
			return nil, errors.Join(unsupported, err)
		}
	}
	bundle, err := in.Platform.Render(ctx, live)
	if err == nil {
		err = moveToSite(ctx, in, bundle)
	}
	return bundle, errors.Join(unsupported, err)
}

// sourceSecret returns the data of a chart source's login.
func (in Input) sourceSecret(ctx context.Context, name string) (map[string][]byte, error) {
	secret, err := in.ReadSecret(ctx, name)
	if err != nil {
		return nil, err
	}
	return secret.Data, nil
}

func (d *desired) warnings() []string {
	return slices.Concat(d.bundle.Warnings, d.pullSecrets.Warnings)
}

// checkNotEmpty keeps one mistake in a template or a record from uninstalling everything.
func checkNotEmpty(ctx context.Context, s *scope, bundle *platform.Bundle) error {
	hasSteps := slices.ContainsFunc(bundle.Steps, func(step platform.Step) bool { return step.Name != platform.SetupStep })
	switch {
	case hasSteps || s.in.Platform == nil && s.stored.Platform == nil:
		return nil
	case s.allows(v1.AllowEmptyBundle):
		if len(s.stored.Steps) > len(bundle.Steps) {
			consent.Used(ctx, v1.AllowEmptyBundle, "remove every step")
		}
		return nil
	case s.in.Platform != nil:
		return problem.Field("spec.platform", "bundle %q of %s renders no steps, which would remove every step from the cluster; "+
			"fix the bundle or its values, or add EmptyBundle to spec.allow", bundle.Name, s.in.Platform.Ref())
	}
	return problem.Field("spec.platform", "is not set, which would remove every step of platform %s from the cluster; "+
		"set it again, or add EmptyBundle to spec.allow", s.stored.Platform.Name)
}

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
	values := map[string]any{}
	err := unstructured.SetNestedField(values, string(content), path...)
	return values, err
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
