package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Untrusted describes a plan whose platform or values come from someone who may not store them.
//
// A template can put what it reads into a step's name or an error, and a dry run shows the live object that a manifest names.
// So no masking can make Prepared.Plan safe for such input. Compare gives it nothing to leak instead.
type Untrusted struct {
	// Stored is the effective record that is stored, and Running the published platform that its cluster has. Either may be nil.
	Stored  *v1.WorkloadCluster
	Running *platform.Platform
	// Published says that the new platform is, so that its chart sources are trusted.
	Published bool
	// Archives holds the new platform's own charts, and may be nil.
	Archives chart.Archives
	// MayLookUp says whether lookup may read a resource. It is never asked about Secrets.
	MayLookUp func(context.Context, schema.GroupResource) (bool, error)
	// MayReach returns a problem for a chart source that neither published platform has, unless it is allowed.
	MayReach func(ctx context.Context, url string) error
}

// Compare plans by rendering the running platform and the new one, with no Secret and no dry run. client is nil for a cluster
// that does not exist yet. An error that wraps platform.ErrNeedsCluster may be due only to what was withheld.
func Compare(ctx context.Context, client *object.Client, in Input, u Untrusted) (Plan, error) {
	c := &comparison{in: in, Untrusted: u}
	if client != nil {
		c.cluster = newClusterLookup(client)
	}
	if err := c.checkVersions(ctx); err != nil {
		return Plan{}, err
	}
	after := c.side(in.Platform, in.Record)
	after.Archives = u.Archives
	found, err := platform.Compare(ctx, c.side(u.Running, u.Stored), after)
	for _, resource := range c.withheld {
		found.Unchecked = append(found.Unchecked, fmt.Sprintf("lookup may not read %s in this plan, and found none", resource))
	}
	if err != nil && len(c.withheld) > 0 {
		err = errors.Join(err, fmt.Errorf("lookup may not read %s in this plan: %w", c.withheld[0], platform.ErrNeedsCluster))
	}
	for _, step := range found.Steps {
		for i, change := range step.Changes {
			if change.Action == object.Keep && isKind(change.Ref, gvr.PersistentVolumeClaim, gvr.PersistentVolume) &&
				in.Record.Spec.Allows(v1.AllowDeleteVolumes) {
				step.Changes[i].Action, step.Changes[i].Note = object.Delete, "spec.allow has DeleteVolumes"
			}
		}
	}
	if len(in.Record.Spec.Holds) > 0 {
		found.Warnings = append(found.Warnings, "the steps on hold are compared too, but will not change")
	}
	return Plan{Steps: found.Steps, Warnings: found.Warnings, Unchecked: found.Unchecked}, err
}

type comparison struct {
	in Input
	Untrusted
	cluster *clusterLookup
	// withheld lists the resources that a template asked for in vain.
	withheld []string
}

// checkVersions makes Prepare's checks of the version that need no inventory.
func (c *comparison) checkVersions(ctx context.Context) error {
	var stored inventory
	if c.Running != nil {
		ref := c.Running.Ref()
		stored.Platform = &platformHistory{Name: ref.Name, Running: ref.Version, Lowest: ref.Version, Highest: ref.Version}
	}
	_, err := newTransition(ctx, stored, c.in)
	switch next := c.in.Platform; {
	case next == nil:
		return checkNotEmpty(ctx, &scope{in: c.in, stored: stored}, &platform.Bundle{})
	case c.in.Cluster.KubernetesVersion != "":
		err = errors.Join(err, next.Supports(c.in.Cluster.KubernetesVersion))
	}
	return errors.Join(err, CanRollBack(c.Running, c.in.Platform))
}

func (c *comparison) side(p *platform.Platform, record *v1.WorkloadCluster) platform.Side {
	if p == nil || record == nil || record.Spec.Platform == nil {
		return platform.Side{}
	}
	in := platform.Input{Selection: *record.Spec.Platform, SharedValues: v1.WithSite(record.Spec.SharedValues(), nil), Cluster: c.in.Cluster}
	in.Cluster.Labels, in.Cluster.ImagePullSecrets = record.Labels, nil
	for _, secret := range record.Spec.ImagePullSecrets {
		in.Cluster.ImagePullSecrets = append(in.Cluster.ImagePullSecrets, secret.Name)
	}
	if c.cluster != nil {
		in.Lookup, in.APIVersions = c.lookup, c.cluster.apiVersions
	}
	return platform.Side{Platform: p, Input: in, Charts: c.in.Charts, Reach: c.reach}
}

// lookup goes by the resource, because the API's discovery accepts more than one spelling of a kind.
func (c *comparison) lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	mapping, err := c.cluster.client.Mapper().Find(schema.FromAPIVersionAndKind(apiVersion, kind))
	if err != nil {
		return map[string]any{}, object.IgnoreAbsent(err)
	}
	resource, allowed := mapping.Resource.GroupResource(), false
	if resource != (schema.GroupResource{Resource: "secrets"}) {
		if allowed, err = c.MayLookUp(ctx, resource); err != nil {
			return nil, err
		}
	}
	if allowed {
		return c.cluster.lookup(ctx, apiVersion, kind, namespace, name)
	}
	if !slices.Contains(c.withheld, resource.String()) {
		c.withheld = append(c.withheld, resource.String())
	}
	return map[string]any{}, nil
}

// reach sends a login only to the address, and for the charts, that a published platform gives it for.
func (c *comparison) reach(ctx context.Context, ref chart.Ref) (chart.Source, error) {
	trusted := []*platform.Platform{c.Running}
	if c.Published {
		trusted = []*platform.Platform{c.in.Platform, c.Running}
	}
	readSecret := c.in.sourceSecret
	if c.in.mirrorsCharts() {
		readSecret = nil
	}
	for _, p := range trusted {
		if p == nil {
			continue
		}
		if reached, found, err := p.FindSource(ctx, ref, readSecret); err != nil {
			return reached, err
		} else if found {
			return c.in.sourceAtSite(ctx, reached)
		}
	}
	err := c.MayReach(ctx, ref.Source.URL)
	if problem.Is(err) {
		err = fmt.Errorf("%w: no platform that the cluster runs takes it from the source %q, and %v", platform.ErrNotReached, ref.Source.Name, err)
	}
	return ref.Source, err
}
