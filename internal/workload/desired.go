package workload

import (
	"context"
	"errors"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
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
		d.namespaces = union(d.bundle.Namespaces, d.delivery.info().namespaces, func(a, b platform.Namespace) bool { return a.Name == b.Name })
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
	live.Selection, live.Cluster = *in.Record.Spec.Platform, in.Cluster
	if in.ReadSecret != nil {
		live.SourceSecret = func(ctx context.Context, name string) (map[string][]byte, error) {
			secret, err := in.ReadSecret(ctx, name)
			if err != nil {
				return nil, err
			}
			return secret.Data, nil
		}
		live.SecretValues, err = secretValues(ctx, in)
		if err != nil {
			return nil, errors.Join(unsupported, err)
		}
	}
	bundle, err := in.Platform.Render(ctx, live)
	return bundle, errors.Join(unsupported, err)
}

func (d *desired) warnings() []string {
	return slices.Concat(d.bundle.Warnings, d.pullSecrets.Warnings)
}

// isEmpty reports whether the bundle has no step of its own.
func isEmpty(bundle *platform.Bundle) bool {
	return !slices.ContainsFunc(bundle.Steps, func(s platform.Step) bool { return s.Name != platform.SetupStep })
}

// checkNotEmpty keeps one mistake in a template or a record from uninstalling everything.
func checkNotEmpty(ctx context.Context, s *scope, bundle *platform.Bundle) error {
	switch {
	case !isEmpty(bundle) || s.in.Platform == nil && s.stored.Platform == nil:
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
