package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	rcommon "helm.sh/helm/v4/pkg/release/common"
	corev1 "k8s.io/api/core/v1"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Stored is the newest revision of a release in Helm's storage.
type Stored struct {
	Namespace, Name     string
	Chart, ChartVersion string
	Status              rcommon.Status
	// Values are those that were given to Helm, without the chart's own.
	Values map[string]any

	revision int
}

// List returns the releases of every namespace that are not uninstalled, in order of namespace and name.
func List(ctx context.Context, client *object.Client) (releases []Stored, _ error) {
	found, err := client.List(ctx, gvr.Secret, "", "owner=helm,status!=superseded")
	if err != nil {
		return nil, err
	}
	for _, o := range found {
		var secret corev1.Secret
		if err := object.Into(o, &secret); err != nil {
			return nil, err
		}
		revision, ok := decodeRevision(&secret)
		if !ok {
			return nil, fmt.Errorf("%s is labelled as Helm's, and holds no release; delete it, or remove its label owner", object.RefOf(o))
		}
		releases = append(releases, Stored{
			Namespace: revision.Namespace, Name: revision.Name, Chart: revision.Chart.Metadata.Name, ChartVersion: revision.Chart.Metadata.Version,
			Status: revision.Info.Status, Values: revision.Config, revision: revision.Version,
		})
	}
	slices.SortFunc(releases, func(a, b Stored) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(b.revision, a.revision))
	})
	releases = slices.CompactFunc(releases, func(a, b Stored) bool { return a.Namespace == b.Namespace && a.Name == b.Name })
	return slices.DeleteFunc(releases, func(r Stored) bool { return r.Status == rcommon.StatusUninstalled }), nil
}
