package input

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
)

// PlatformFolder is a platform's folder, packed as a Platform.
type PlatformFolder struct {
	Loaded  *platform.Platform
	packed  *v1.Platform
	options platform.PublishOptions
}

// packFolder packs a loaded folder as a Platform. It pushes no chart; PushCharts does that.
func packFolder(
	ctx context.Context, admin *admincluster.Connector, p *platform.Platform, dir, registry string, purpose Purpose,
) (*PlatformFolder, error) {
	options := platform.PublishOptions{Registry: registry, Login: SourceLogin, DryRun: true}
	if purpose != ForRender {
		published, err := PublishedPlatform(ctx, admin, p.Ref())
		if err != nil && (purpose != ForPlan || !apierrors.IsForbidden(err)) {
			return nil, err
		}
		options.Published, options.Charts = published, chart.NewFetcher()
	}
	packed, err := p.Publish(ctx, options)
	if purpose == ForPlan && options.Published != nil && problem.Is(err) {
		// A folder that was edited since it was published can still be planned. The plan says that apply will refuse it.
		options.Published = nil
		packed, err = p.Publish(ctx, options)
	}
	if err == nil && purpose == ForApply {
		AnnotateCommit(ctx, packed, dir)
	}
	return &PlatformFolder{Loaded: p, packed: packed, options: options}, err
}

// inFolder says which of a repository's platforms each of the errors is about, since their paths are relative to its folder.
func inFolder(dir string, err error) error {
	var all []error
	for _, each := range problem.Split(err) {
		all = append(all, fmt.Errorf("%s: %w", dir, each))
	}
	return errors.Join(all...)
}

// IsPublished reports whether the admin cluster already has the folder's version.
func (f *PlatformFolder) IsPublished() bool { return f.options.Published != nil }

// PushCharts pushes the folder's own charts to --registry, and updates the Platform in the records' Sources to match.
func (f *PlatformFolder) PushCharts(ctx context.Context) error {
	options := f.options
	options.DryRun = false
	pushed, err := f.Loaded.Publish(ctx, options)
	if err == nil {
		f.packed.Spec = pushed.Spec
	}
	return err
}

// SourceLogin gives a chart source the login and the client certificate that the environment has for it, and otherwise Docker's
// login. A flag would show a password to every user of the machine.
func SourceLogin(source *chart.Source) error {
	prefix := "SLIPWAY_SOURCE_" + strings.ToUpper(strings.ReplaceAll(source.Name, "-", "_"))
	source.Username, source.Password, source.DockerLogin = os.Getenv(prefix+"_USERNAME"), os.Getenv(prefix+"_PASSWORD"), true
	for variable, into := range map[string]*string{prefix + "_CERT_FILE": &source.Cert, prefix + "_KEY_FILE": &source.Key} {
		if file := os.Getenv(variable); file != "" {
			pem, err := os.ReadFile(file)
			if err != nil {
				return problem.Field(variable, "%v", err)
			}
			*into = string(pem)
		}
	}
	return nil
}
