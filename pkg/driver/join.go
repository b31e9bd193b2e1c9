package driver

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// The token of a join works for DefaultJoinLifetime, unless it is given another of at most MaxJoinLifetime.
const (
	DefaultJoinLifetime = time.Hour
	MaxJoinLifetime     = 30 * 24 * time.Hour
)

// JoinOptions configure Join. The zero value works.
type JoinOptions struct {
	// Lifetime is how long the manifest's token works.
	Lifetime time.Duration
	// Image is the agent's. The default is the operator's own, from the site's mirror if the record has one.
	Image string
	// PullSecret names one of the record's imagePullSecrets, which is copied into the manifest for pulling that image.
	PullSecret string
}

// Join returns the YAML manifest that installs the agent of a record with existing.agent. It holds a token that works once, and
// that replaces any unused one. The caller must be able to read and write Secrets in the record's namespace.
func (d *Driver) Join(ctx context.Context, key Key, options JoinOptions) (string, error) {
	if options.Lifetime < 0 || options.Lifetime > MaxJoinLifetime {
		return "", problem.New("a token's lifetime must be above zero and at most %s, not %s", MaxJoinLifetime, options.Lifetime)
	}
	record, err := d.Get(ctx, key)
	if err != nil {
		return "", err
	}
	join := tunnel.JoinOptions{Lifetime: cmp.Or(options.Lifetime, DefaultJoinLifetime), Image: options.Image, Site: record.Spec.EffectiveSite()}
	if join.Site == nil && record.AwaitsChannel() {
		// No run has given the record its channel's site yet.
		if record, err = d.engine.WithAssignment(ctx, record); err != nil {
			return "", err
		}
		join.Site = record.Spec.EffectiveSite()
	}
	// The agent runs as the cluster's administrator, so a site that the namespace may not use must not choose its image.
	if err := site.Check(ctx, d.admin, key.Namespace, join.Site); err != nil {
		return "", err
	}
	if name := options.PullSecret; name != "" {
		if !slices.ContainsFunc(record.Spec.ImagePullSecrets, func(s v1.PullSecret) bool { return s.Name == name }) {
			return "", problem.New("record %s has no pull secret %q; add it to spec.imagePullSecrets, which keeps the agent's copy current", key, name)
		}
		join.PullSecretName = name
		ref, secret := object.NewRef(gvr.Secret, key.Namespace, options.PullSecret), &corev1.Secret{}
		if err := d.admin.GetInto(ctx, ref, secret); err != nil {
			return "", err
		}
		if join.PullSecret = secret.Data[corev1.DockerConfigJsonKey]; len(join.PullSecret) == 0 {
			return "", problem.New("%s is not a pull secret: it has no key %s", ref, corev1.DockerConfigJsonKey)
		}
	}
	return tunnel.Join(ctx, d.admin, record, join)
}
