package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// catalog reads each platform and template once, however many clusters use it.
type catalog struct {
	admin     *object.Client
	platforms map[v1.VersionedRef]openPlatform
	templates map[v1.VersionedRef]*v1.ClusterTemplate
}

type openPlatform struct {
	*platform.Platform
	namespaces []string
}

func newCatalog(admin *object.Client) *catalog {
	return &catalog{admin: admin, platforms: map[v1.VersionedRef]openPlatform{}, templates: map[v1.VersionedRef]*v1.ClusterTemplate{}}
}

// checkPublished returns a problem for each of the versions that is not published.
func (c *catalog) checkPublished(ctx context.Context, to v1.Versions) error {
	var noPlatform, noTemplate error
	if to.Platform != nil {
		_, noPlatform = c.platform(ctx, *to.Platform, "")
	}
	if to.Template != nil {
		_, noTemplate = c.template(ctx, *to.Template, "")
	}
	return errors.Join(noPlatform, noTemplate)
}

// platform returns a published platform. Unless namespace is empty, it refuses one that is limited to other namespaces.
func (c *catalog) platform(ctx context.Context, ref v1.VersionedRef, namespace string) (*platform.Platform, error) {
	known, ok := c.platforms[ref]
	if !ok {
		stored := &v1.Platform{}
		if err := c.get(ctx, gvr.Platform, "platform", ref, stored); err != nil {
			return nil, err
		}
		opened, err := platform.Open(stored)
		if err != nil {
			return nil, err
		}
		known = openPlatform{Platform: opened, namespaces: stored.Spec.Namespaces}
		c.platforms[ref] = known
	}
	return known.Platform, checkOffered("platform "+ref.String(), known.namespaces, namespace)
}

// template is like platform, for a ClusterTemplate.
func (c *catalog) template(ctx context.Context, ref v1.VersionedRef, namespace string) (*v1.ClusterTemplate, error) {
	known := c.templates[ref]
	if known == nil {
		known = &v1.ClusterTemplate{}
		if err := c.get(ctx, gvr.ClusterTemplate, "template", ref, known); err != nil {
			return nil, err
		}
		c.templates[ref] = known
	}
	return known, checkOffered("template "+ref.String(), known.Spec.Namespaces, namespace)
}

func (c *catalog) get(ctx context.Context, kind schema.GroupVersionKind, noun string, ref v1.VersionedRef, into any) error {
	err := c.admin.GetInto(ctx, object.NewRef(kind, "", ref.ObjectName()), into)
	if object.IsAbsent(err) {
		return problem.New(`%s %s is not published; see "slipway %s list"`, noun, ref, noun)
	}
	return err
}

func checkOffered(what string, to []string, namespace string) error {
	if namespace == "" || len(to) == 0 || slices.Contains(to, namespace) {
		return nil
	}
	return problem.New("%s is limited to the namespaces %s", what, strings.Join(to, ", "))
}

// Published returns a problem for each of the versions that is not published, or else their platform, if they have one.
func Published(ctx context.Context, admin *object.Client, v v1.Versions) (*platform.Platform, error) {
	c := newCatalog(admin)
	if err := c.checkPublished(ctx, v); err != nil || v.Platform == nil {
		return nil, err
	}
	return c.platform(ctx, *v.Platform, "")
}
