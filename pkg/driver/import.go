package driver

import (
	"context"

	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/importer"
)

// ImportOptions say how to reach a cluster that is to be imported, and whether to make a platform from it.
type ImportOptions struct {
	// From, if set, reaches a cluster that need not be Cluster API's. Import makes a service account with cluster-admin there, and
	// stores its kubeconfig in the Secret NAME-access.
	From *rest.Config
	// PlatformDir, if set, is a new folder for a platform that has the cluster's Helm releases. Import stores their values in the
	// Secret NAME-values.
	PlatformDir string
	// Sources maps a chart's name to the URL of its repository. The URL for "" is that of every other chart.
	Sources map[string]string
	// Skip lists the releases to leave out of the platform, each as NAME or NAMESPACE/NAME.
	Skip []string
}

// Imported describes a running cluster.
type Imported struct {
	// Record takes the cluster over when it is applied.
	Record *v1.WorkloadCluster
	// Template is the record's. It is nil for a cluster that ImportOptions.From reached.
	Template *v1.ClusterTemplate
	// Warnings are about what the record will not manage as one would expect.
	Warnings []string
	// Notes say what Import has written.
	Notes []string
}

// Import describes a running cluster as it is, so that applying the result replaces no machine. It stores no record.
func (d *Driver) Import(ctx context.Context, key Key, options ImportOptions) (*Imported, error) {
	if err := d.checkAdmin(ctx); err != nil {
		return nil, err
	}
	result, err := importer.Import(d.withLog(ctx, "cluster", key), d.admin, key, importer.Options(options))
	if err != nil {
		return nil, err
	}
	return (*Imported)(result), nil
}
