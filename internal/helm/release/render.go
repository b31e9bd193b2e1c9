package release

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmaction "helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"slipway.dev/slipway/internal/helm/chart"
)

// renderedRevision holds the parts of a revision that come from the chart and the values.
type renderedRevision struct {
	*helmrelease.Release
	// integers are the paths of the values that the templates got as integers.
	integers []string
}

// renderChart renders one revision of a release.
func renderChart(ctx context.Context, req request, c *helmchart.Chart, values map[string]any,
	as common.ReleaseOptions,
) (*renderedRevision, error) {
	capabilities, err := capabilitiesFor(ctx, req, c)
	if err != nil {
		return nil, err
	}
	config, err := restClientGetter{newKubeClient(ctx, req.target)}.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	options := chart.RenderOptions{
		Values: values, Release: as, Capabilities: capabilities, Lookup: guardLookup(ctx, req.standIn, engine.NewLookupFunction(config)),
		SkipSchema: req.Spec.Install.DisableSchemaValidation, PostRenderer: postRenderer(req.target),
	}
	if as.IsUpgrade {
		options.SkipSchema = req.Spec.Upgrade.DisableSchemaValidation
	}
	options.SkipSchema = options.SkipSchema || req.standIn != nil
	rendered, integers, err := renderOnce(ctx, req, c, options)
	if err != nil {
		return nil, err
	}
	stored := *c
	stored.Metadata, stored.Values = rendered.Metadata, rendered.Defaults
	return &renderedRevision{integers: integers, Release: &helmrelease.Release{
		Name: as.Name, Namespace: as.Namespace, Chart: &stored, Config: values,
		Manifest: rendered.Manifest, Hooks: rendered.Hooks, Info: &helmrelease.Info{Notes: rendered.Notes},
	}}, nil
}

func postRenderer(t target) *chart.PostRenderer {
	spec := t.Spec
	strategy := helmaction.PostRenderStrategy(spec.PostRenderStrategy)
	p := &chart.PostRenderer{Steps: spec.PostRenderers, Labels: map[string]string{}, Strategy: strategy}
	if spec.CommonMetadata != nil {
		maps.Copy(p.Labels, spec.CommonMetadata.Labels)
		p.Annotations = spec.CommonMetadata.Annotations
	}
	if t.forFlux {
		maps.Copy(p.Labels, t.originLabels())
	}
	if len(p.Steps)+len(p.Labels)+len(p.Annotations) == 0 {
		return nil
	}
	return p
}

// originLabels are the labels that Flux puts on each object of a HelmRelease.
func (r Release) originLabels() map[string]string {
	return map[string]string{
		helmv2.GroupVersion.Group + "/name":      r.Name,
		helmv2.GroupVersion.Group + "/namespace": r.Spec.StorageNamespace,
	}
}

// firstRevision returns the templates' .Release for an install. Helm gives that revision 1, whatever the history holds.
func (r Release) firstRevision() common.ReleaseOptions {
	return common.ReleaseOptions{Name: r.Spec.ReleaseName, Namespace: r.Spec.TargetNamespace, Revision: 1, IsInstall: true}
}

// renderUpgrade renders the revision after last, as Helm's upgrade would.
func renderUpgrade(ctx context.Context, req request, c *helmchart.Chart, last *helmrelease.Release) (*renderedRevision, error) {
	revisions, err := req.history.liveRevisions()
	if err != nil {
		return nil, err
	}
	current := upgradeBase(revisions)
	if req.Spec.Upgrade.PreserveValues {
		// Helm keeps the old chart's defaults too.
		old := *current.Chart
		old.Values = withoutConflicts(old.Values, current.Config)
		c.Values, err = util.CoalesceValues(&old, current.Config)
		if err != nil {
			return nil, err
		}
	}
	return renderChart(ctx, req, c, upgradeValues(req, current), common.ReleaseOptions{
		Name: last.Name, Namespace: current.Namespace, Revision: last.Version + 1, IsUpgrade: true,
	})
}

// No real chart can render to placeholderManifest, because its source is not in a templates folder.
const (
	placeholderText     = "# rendered beforehand"
	placeholderManifest = "---\n# Source: slipway/placeholder\n" + placeholderText + "\n"
)

// configForRendered returns the configuration and the chart with which a Helm action deploys a rendered revision.
//
// Helm's actions render in their own process, where nothing can stop a template. So renderChart uses a subprocess, and
// the action gets a placeholder chart. The rendered content replaces the placeholder in the two places where Helm hands
// it back: when it builds the objects, and when it stores the revision.
func configForRendered(client *kubeClient, rendered *helmrelease.Release) (*helmaction.Configuration, *helmchart.Chart) {
	config := client.helmConfig()
	config.KubeClient = renderedClient{client, rendered}
	config.Releases.Driver = renderedStore{config.Releases.Driver, rendered}
	config.Capabilities = common.DefaultCapabilities
	return config, &helmchart.Chart{
		Metadata:  &helmchart.Metadata{Name: "slipway"},
		Templates: []*common.File{{Name: "placeholder", Data: []byte(placeholderText)}},
	}
}

type renderedClient struct {
	*kubeClient
	rendered *helmrelease.Release
}

// Build builds the rendered objects when it is given the placeholder.
func (c renderedClient) Build(manifest io.Reader, validate bool) (kube.ResourceList, error) {
	text, err := io.ReadAll(manifest)
	if err != nil {
		return nil, err
	}
	if string(text) == placeholderManifest {
		return c.kubeClient.Build(strings.NewReader(c.rendered.Manifest), validate)
	}
	return c.kubeClient.Build(bytes.NewReader(text), validate)
}

type renderedStore struct {
	driver.Driver
	rendered *helmrelease.Release
}

// Create fills in Helm's own copy of the new revision, from which Helm goes on to run the hooks.
func (s renderedStore) Create(name string, revision release.Releaser) error {
	if made, ok := revision.(*helmrelease.Release); ok && made.Manifest == placeholderManifest {
		made.Chart, made.Config, made.Manifest = s.rendered.Chart, s.rendered.Config, s.rendered.Manifest
		made.Hooks, made.Info.Notes = s.rendered.Hooks, s.rendered.Info.Notes
		return s.Driver.Create(name, revision)
	}
	return errors.New("the new revision is not the placeholder that Helm was given")
}
