package flux

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/semver/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	templates "slipway.dev/slipway/templates/flux"
)

// Install applies Options.Manifests and waits until they are ready. If the cluster already has its own Flux, Install only
// waits for that to be available. The caller sets the deadline.
func (d *Delivery) Install(ctx context.Context) error {
	theirs, err := d.foreignControllers(ctx)
	if err != nil {
		return err
	}
	if len(theirs) > 0 {
		object.Report(ctx, "keeping the Flux that runs in namespace %s", theirs[0].GetNamespace())
		return forEach(ctx, theirs, func(ctx context.Context, o *unstructured.Unstructured) error {
			return d.client.Wait(ctx, object.RefOf(o), available)
		})
	}
	// The controllers exit if they start before their CRDs or their permissions exist.
	var namespaces, prerequisites, deployments []*unstructured.Unstructured
	for _, o := range d.options.Manifests {
		switch o.GroupVersionKind() {
		case gvr.Namespace:
			namespaces = append(namespaces, o)
		case gvr.Deployment:
			deployments = append(deployments, o)
		default:
			prerequisites = append(prerequisites, o)
		}
	}
	if err := forEach(ctx, namespaces, d.ensureNamespace); err != nil {
		return err
	}
	for _, stage := range [][]*unstructured.Unstructured{prerequisites, deployments} {
		err := forEach(ctx, stage, func(ctx context.Context, o *unstructured.Unstructured) error {
			if keep, err := d.keepsExisting(ctx, o); keep || err != nil {
				return err
			}
			change, err := d.client.Apply(ctx, o, d.options.Owner)
			if err != nil {
				return err
			}
			return d.client.WaitReady(ctx, change.Object)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// PlanInstall says what Install would change.
func (d *Delivery) PlanInstall(ctx context.Context) (changes []object.Change, err error) {
	if theirs, err := d.foreignControllers(ctx); err != nil || len(theirs) > 0 {
		return nil, err
	}
	for _, o := range d.options.Manifests {
		if keep, err := d.keepsExisting(ctx, o); err != nil {
			return nil, err
		} else if keep {
			continue
		}
		change, diffErr := d.client.Diff(ctx, o, d.options.Owner)
		err = errors.Join(err, diffErr)
		if diffErr == nil && change.Writes() {
			changes = append(changes, change)
		}
	}
	return changes, err
}

// keepsExisting reports whether Install must skip o: a Namespace that exists or, in a downgrade, a CRD that exists.
func (d *Delivery) keepsExisting(ctx context.Context, o *unstructured.Unstructured) (bool, error) {
	if kind := o.GroupVersionKind(); kind != gvr.Namespace && (kind != gvr.CRD || !d.options.Downgrade) {
		return false, nil
	}
	live, err := d.client.Find(ctx, object.RefOf(o))
	return live != nil, err
}

// ensureNamespace creates a Namespace. It does not change or claim one that exists.
func (d *Delivery) ensureNamespace(ctx context.Context, o *unstructured.Unstructured) error {
	live, err := d.client.Find(ctx, object.RefOf(o))
	if err != nil || live != nil {
		return err
	}
	_, err = d.client.Apply(ctx, o, d.options.Owner)
	if errors.As(err, new(*object.ForeignError)) {
		return nil
	}
	return err
}

// forEach runs work for all the objects at once, and cancels the rest when one fails.
func forEach(
	ctx context.Context, objects []*unstructured.Unstructured, work func(context.Context, *unstructured.Unstructured) error,
) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, o := range objects {
		group.Go(func() error { return work(ctx, o) })
	}
	return group.Wait()
}

const (
	// Namespace is where Install runs Flux's controllers.
	Namespace = "flux-system"

	helmController   = "helm-controller"
	sourceController = "source-controller"
	defaultRegistry  = "ghcr.io/fluxcd"
)

// Settings are the `flux` section of a platform.
type Settings struct {
	// Version is a release of Flux, such as v2.9.4, and picks both controllers' image tags.
	Version string `json:"version,omitempty"`
	// HelmControllerVersion and SourceControllerVersion each override one tag.
	HelmControllerVersion   string `json:"helmControllerVersion,omitempty"`
	SourceControllerVersion string `json:"sourceControllerVersion,omitempty"`
	// Registry is the prefix of the controllers' images.
	Registry string `json:"registry,omitempty"`
	// Tolerations are given to both controllers.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Env is given to both controllers, as for HTTPS_PROXY and NO_PROXY.
	Env []corev1.EnvVar `json:"env,omitempty"`
	// ImagePullSecrets name Secrets in Flux's namespace.
	ImagePullSecrets []string `json:"imagePullSecrets,omitempty"`
}

// tags are the image tags of the two controllers.
type tags struct{ helm, source string }

// fluxReleases lists the releases of Flux that have every feature that Slipway uses. The default, under "", must match
// the API modules in go.mod, from which the CRDs are generated.
var fluxReleases = map[string]tags{
	"":      {"v1.6.5", "v1.9.6"},
	"2.8.0": {"v1.5.0", "v1.8.0"},
	"2.8.1": {"v1.5.1", "v1.8.0"},
	"2.8.2": {"v1.5.2", "v1.8.1"},
	"2.8.3": {"v1.5.3", "v1.8.1"},
	"2.8.4": {"v1.5.3", "v1.8.1"},
	"2.8.5": {"v1.5.3", "v1.8.2"},
	"2.8.6": {"v1.5.4", "v1.8.3"},
	"2.8.7": {"v1.5.4", "v1.8.4"},
	"2.8.8": {"v1.5.5", "v1.8.5"},
	"2.9.0": {"v1.6.1", "v1.9.1"},
	"2.9.1": {"v1.6.2", "v1.9.2"},
	"2.9.2": {"v1.6.2", "v1.9.3"},
	"2.9.3": {"v1.6.3", "v1.9.3"},
	"2.9.4": {"v1.6.3", "v1.9.4"},
}

var registryPattern = regexp.MustCompile(`^[a-zA-Z0-9][-.a-zA-Z0-9]*(:[0-9]+)?(/[a-z0-9][-._a-z0-9]*)*$`)

// Manifests returns Flux's namespace, CRDs and controllers as YAML.
func Manifests(s Settings) (string, error) {
	versions, err := s.tags()
	registry := strings.TrimSuffix(cmp.Or(s.Registry, defaultRegistry), "/")
	if !registryPattern.MatchString(registry) {
		err = errors.Join(err, problem.Field("flux.registry",
			"%q must be a host and a path with no scheme, such as mirror.example.com/fluxcd", s.Registry))
	}
	var pullSecrets []corev1.LocalObjectReference
	for _, name := range s.ImagePullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			err = errors.Join(err, problem.Field("flux.imagePullSecrets", "%q is not the name of a Secret", name))
		}
		pullSecrets = append(pullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if err != nil {
		return "", err
	}

	controllers := template.Must(template.New("flux").Funcs(template.FuncMap{"json": asJSON}).Parse(templates.Controllers))
	var out strings.Builder
	err = controllers.Execute(&out, map[string]any{
		"Namespace": Namespace, "Tolerations": s.Tolerations, "Env": s.Env, "ImagePullSecrets": pullSecrets,
		"Controllers": []struct{ Name, Image string }{
			{sourceController, registry + "/" + sourceController + ":" + versions.source},
			{helmController, registry + "/" + helmController + ":" + versions.helm},
		},
	})
	if err != nil {
		return "", err
	}
	crds, err := fs.Glob(templates.CRDs, "crds/*.yaml")
	if err != nil {
		return "", err
	}
	for _, name := range crds {
		text, err := templates.CRDs.ReadFile(name)
		if err != nil {
			return "", err
		}
		out.Write(text) // Each begins with "---".
	}
	return out.String(), nil
}

func (s Settings) tags() (tags, error) {
	found, known := fluxReleases[strings.TrimPrefix(s.Version, "v")]
	if !known {
		return tags{}, problem.Field("flux.version",
			"%q is not one of %s; for a later patch, set helmControllerVersion and sourceControllerVersion",
			s.Version, strings.Join(slices.Sorted(maps.Keys(fluxReleases))[1:], ", "))
	}
	override := func(tag *string, field, version string, minors ...uint64) error {
		if version == "" {
			return nil
		}
		v, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
		if err != nil || v.Major() != 1 || !slices.Contains(minors, v.Minor()) || v.Metadata() != "" {
			return problem.Field(field, "%q must be v1.%d.x or v1.%d.x, to go with the CRDs that Slipway installs",
				version, minors[0], minors[1])
		}
		*tag = "v" + v.String()
		return nil
	}
	err := errors.Join(
		override(&found.helm, "flux.helmControllerVersion", s.HelmControllerVersion, 5, 6),
		override(&found.source, "flux.sourceControllerVersion", s.SourceControllerVersion, 8, 9),
	)
	return found, err
}

func asJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return string(encoded), err
}
