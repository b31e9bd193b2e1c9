package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/site"
)

// Images is what a platform's clusters pull.
type Images struct {
	// UsedBy has the steps that use each image, by the image's full name with a tag or a digest.
	UsedBy map[string][]string
	// Likely has a sentence for each text that looks like an image and is not in UsedBy, and Unlisted for each release that could not
	// be rendered without a cluster.
	Likely, Unlisted []string
}

// Images renders every bundle for every sample, with its optional steps, and returns the images of all containers and those that
// platform.yaml declares. With no options.Charts, it lists the releases of remote charts as Unlisted.
func (p *Platform) Images(ctx context.Context, o PublishOptions, withFlux bool) (Images, error) {
	found := &imageFinder{Images: Images{UsedBy: map[string][]string{}}, likely: map[string]string{}}
	found.add("declared", p.config.Images...)
	if image, _ := p.Agent(); image != "" {
		found.add("agent", image)
	}
	flux, fluxErr := p.FluxManifests()
	if withFlux {
		found.add("flux", site.Images(flux...)...)
	}
	samples, err := p.Samples()
	found.failures = append(found.failures, fluxErr, err)
	for _, sample := range samples {
		if err := found.addSample(ctx, p, sample, o); err != nil {
			found.failures = append(found.failures, fmt.Errorf("bundle %s: %w", sample.Name, err))
		}
	}
	for _, image := range slices.Sorted(maps.Keys(found.likely)) {
		if found.UsedBy[image] == nil {
			found.Likely = append(found.Likely, fmt.Sprintf("%s has %s, which looks like an image and is in no container; "+
				"if something starts it, list it under images in platform.yaml", found.likely[image], image))
		}
	}
	found.Unlisted = slices.Compact(slices.Sorted(slices.Values(found.Unlisted)))
	return found.Images, cmp.Or(ctx.Err(), errors.Join(distinct(found.failures...)...))
}

type imageFinder struct {
	Images
	// likely has one place for each likely image.
	likely   map[string]string
	failures []error
}

// fullName returns an image with its registry, and with the tag that a missing one means.
func fullName(image string) (string, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", err
	}
	return reference.TagNameOnly(named).String(), nil
}

func (f *imageFinder) add(user string, images ...string) {
	for _, image := range images {
		if name, err := fullName(image); err != nil {
			f.Unlisted = append(f.Unlisted, fmt.Sprintf("%s has the image %q, which is not a valid name", user, image))
		} else if !slices.Contains(f.UsedBy[name], user) {
			f.UsedBy[name] = append(f.UsedBy[name], user)
		}
	}
}

func (f *imageFinder) addSample(ctx context.Context, p *Platform, sample Sample, o PublishOptions) error {
	side, err := p.SideFor(sample.Input(), o)
	if err != nil {
		return err
	}
	if o.Charts == nil {
		side.Reach = func(_ context.Context, ref chart.Ref) (chart.Source, error) { return ref.Source, ErrNotReached }
	}
	bundle, _, err := p.render(ctx, side.Input, renderOptions{valuesAt: p.configAt.field("samples"), unlocked: p.Lock.Draft, allOptional: true})
	if err != nil {
		return err
	}
	f.addObjects("tests and migrations", (&Bundle{Tests: bundle.Tests, Migrations: bundle.Migrations}).Manifests())
	for _, step := range bundle.Steps {
		rendered, err := side.renderStep(ctx, step)
		if err != nil {
			f.failures = append(f.failures, fmt.Errorf("release %s: %w", step.Name, err))
		} else if rendered.unknown != nil {
			f.Unlisted = append(f.Unlisted, fmt.Sprintf("the images of release %s are not listed, as %v; list them under images in platform.yaml",
				step.Name, rendered.unknown))
		}
		f.addObjects(step.Name, slices.Concat(rendered.objects, rendered.hooks))
	}
	return nil
}

// imageInText matches a registry with a dot, a path, and a tag or a digest. What stands before it keeps it from matching in a URL.
var imageInText = regexp.MustCompile(`(?:^|[\s"'=,])((?:[a-z0-9-]+\.)+[a-z0-9]+(?::\d+)?(?:/[a-z0-9][-._a-z0-9]*)+(?::\w[-.\w]*(?:@sha256:[0-9a-f]{64})?|@sha256:[0-9a-f]{64}))`)

func (f *imageFinder) addObjects(step string, objects []*unstructured.Unstructured) {
	f.add(step, site.Images(objects...)...)
	var walk func(where, key string, value any)
	walk = func(where, key string, value any) {
		switch value := value.(type) {
		case map[string]any:
			name, _ := value["name"].(string)
			for key, child := range value {
				// An environment variable's name says what its value is.
				walk(where, map[bool]string{false: key, true: name}[key == "value"], child)
			}
		case []any:
			for _, item := range value {
				walk(where, key, item)
			}
		case string:
			var texts []string
			if strings.HasSuffix(strings.ToLower(key), "image") && strings.ContainsAny(value, ":/") {
				texts = []string{value}
			}
			for _, match := range imageInText.FindAllStringSubmatch(value, -1) {
				texts = append(texts, match[1])
			}
			for _, text := range texts {
				if name, err := fullName(text); err == nil {
					f.likely[name] = cmp.Or(f.likely[name], where)
				}
			}
		}
	}
	for _, o := range objects {
		// A CRD's descriptions are full of examples, and a Secret's text must not be printed.
		if kind := o.GetKind(); kind != "CustomResourceDefinition" && kind != "Secret" {
			walk(fmt.Sprintf("%s %s of step %s", kind, o.GetName(), step), "", o.Object)
		}
	}
}
