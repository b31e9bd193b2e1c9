package flux_test

import (
	"context"
	"flag"
	"sync"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/harness"
	"slipway.dev/slipway/test/leak"
)

type values = releasetest.Values

var (
	message = releasetest.Message

	helmRelease    = helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
	helmChart      = sourcev1.GroupVersion.WithKind(sourcev1.HelmChartKind)
	helmRepository = sourcev1.GroupVersion.WithKind(sourcev1.HelmRepositoryKind)
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores may run at once.
	_ = flag.Set("test.parallel", "8")
	leak.Check(m)
}

// sharedCluster runs a Flux that none of the tests owns. The sandbox deletes it when the process ends.
var sharedCluster = sync.OnceValues(func() (*harness.Cluster, error) {
	cluster, err := harness.StartCluster(harness.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	client, err := object.NewClient(cluster.Config)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	options := flux.Options{Owner: object.Owner{ID: "administrator"}}
	if err := addManifests(&options, flux.Settings{}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), releasetest.Timeout)
	defer cancel()
	return cluster, flux.New(client, release.New(client, release.Options{}), options).Install(ctx)
})

func addManifests(o *flux.Options, settings flux.Settings) error {
	text, err := flux.Manifests(settings)
	if err == nil {
		o.Manifests, err = templates.Objects("flux.yaml", text)
	}
	return err
}

type bench struct{ *releasetest.Bench }

func newBench(t *testing.T, repository charttest.Options) bench {
	t.Helper()
	t.Parallel()
	cluster, err := sharedCluster()
	require.NoError(t, err)
	return bench{releasetest.New(t, cluster, repository)}
}

var oci = charttest.Options{OCI: true}

// delivery returns a new Delivery, as each reconcile of a cluster makes.
func (b bench) delivery(changes ...func(*flux.Options)) *flux.Delivery {
	o := flux.Options{Owner: object.Owner{ID: b.Namespace}, Revision: "base 1.0.0"}
	require.NoError(b.T, addManifests(&o, flux.Settings{}))
	for _, change := range changes {
		change(&o)
	}
	client := b.Connect()
	return flux.New(client, release.New(client, release.Options{Owner: o.Owner, DeleteVolumes: o.DeleteVolumes, Downgrade: o.Downgrade, ReplaceCRDs: o.ReplaceCRDs}), o)
}

func adopt(o *flux.Options) { o.Owner.Adopt = true }

func (b bench) apply(r release.Release, changes ...func(*flux.Options)) {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.T.Context(), releasetest.Timeout)
	defer cancel()
	if err := b.delivery(changes...).Apply(ctx, r); err != nil {
		b.T.Fatalf("%v\nthe HelmRelease is %v", err, b.Find(helmRelease, r.Name))
	}
}

func (b bench) plan(r release.Release, changes ...func(*flux.Options)) []string {
	b.T.Helper()
	b.Requests()
	planned, err := b.delivery(changes...).Plan(b.T.Context(), r)
	require.NoError(b.T, err)
	require.Empty(b.T, b.Writes())
	return releasetest.Summary(planned)
}

// requireInSync prunes, as the end of a reconcile does, and checks that another reconcile plans and writes nothing.
func (b bench) requireInSync(r release.Release) {
	b.T.Helper()
	require.NoError(b.T, b.delivery().Prune(b.T.Context(), []release.Release{r}))
	require.Empty(b.T, b.plan(r))
	d := b.delivery()
	require.NoError(b.T, d.Check(b.T.Context(), r))
	require.NoError(b.T, d.Apply(b.T.Context(), r))
	require.NoError(b.T, d.Prune(b.T.Context(), []release.Release{r}))
	require.Empty(b.T, b.Writes())
}
