package release

import (
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/site"
)

// AtSite returns the release with a post-renderer that takes its images from a site's mirror. Flux can rename only images that
// are listed, so AtSite renders the next revision to find them. If mayWrite is set, it creates the chart's CRDs should that need them.
//
// If it fails, it returns the release as it was.
func (e *Engine) AtSite(ctx context.Context, want Release, s *v1.Site, mayWrite bool) (Release, error) {
	if s == nil || s.Mirror == "" {
		return want, nil
	}
	cluster, render := e.cached, renderChange
	if mayWrite {
		cluster, render = e.live, func(ctx context.Context, req request) (change, error) {
			return renderWithChartCRDs(ctx, req, req.Spec.Install.CRDs)
		}
	}
	var images []string
	err := e.with(ctx, cluster, want, func(t target) error {
		req, err := resolve(ctx, t)
		if err != nil {
			return err
		}
		next, err := render(ctx, req)
		if err != nil {
			return err
		}
		texts := []string{next.revision.Manifest}
		for _, hook := range next.revision.Hooks {
			texts = append(texts, hook.Manifest)
		}
		objects, err := decodeManifests(texts)
		images = site.Images(objects...)
		return err
	})
	var renames []kustomize.Image
	for _, image := range images {
		if rename := (kustomize.Image{Name: imageName(image), NewName: imageName(site.Image(s, image))}); rename.NewName != rename.Name {
			renames = append(renames, rename)
		}
	}
	if len(renames) > 0 {
		last := helmv2.PostRenderer{Kustomize: &helmv2.Kustomize{Images: slices.Compact(renames)}}
		want.Spec.PostRenderers = append(slices.Clip(want.Spec.PostRenderers), last)
	}
	return want, err
}

// imageName returns an image as it is written, without its tag and its digest.
func imageName(image string) string {
	name, _, _ := strings.Cut(image, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return name[:colon]
	}
	return name
}
