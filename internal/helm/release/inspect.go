package release

import (
	"cmp"
	"context"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	rcommon "helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Installed is what Helm's storage says of a release.
type Installed struct {
	// Status is the newest revision's, or empty if there is none.
	Status rcommon.Status
	// Objects is the manifest of the last revision that was deployed, if any was. Replicas that others own are left out.
	Objects []*unstructured.Unstructured
}

// Deployed reports whether the newest revision is the deployed one.
func (i Installed) Deployed() bool { return i.Status == rcommon.StatusDeployed }

// Inspect reads a release from Helm's storage, whoever delivers it. It needs no chart or values. detection may be nil.
func (e *Engine) Inspect(ctx context.Context, ref Ref, detection *helmv2.DriftDetection) (found Installed, _ error) {
	err := e.withRef(ctx, ref, func(t target) error {
		revisions, err := t.history.liveRevisions()
		if err != nil || len(revisions) == 0 {
			return err
		}
		found.Status = revisions[0].Info.Status
		deployed := revisions[len(revisions)-1]
		if deployed.Info.Status != rcommon.StatusDeployed {
			return nil
		}
		markSensitiveIfChartReadsSecrets(ctx, deployed)
		markSensitiveIfSubchartsReadSecrets(ctx, t, deployed)
		found.Objects, err = t.cluster.objectsOf(ctx, deployed)
		if err != nil {
			return err
		}
		return dropScaledReplicas(ctx, t, found.Objects, cmp.Or(detection, &helmv2.DriftDetection{}).Ignore)
	})
	return found, err
}

// dropScaledReplicas removes spec.replicas from the objects in which an autoscaler or an ignore rule overrules it.
func dropScaledReplicas(ctx context.Context, t target, objects []*unstructured.Unstructured, ignore []helmv2.IgnoreRule) error {
	rules, err := compileIgnoreRules(ignore)
	if err != nil {
		return err
	}
	scalers := newAutoscalers(t.cluster.client, objects, nil)
	for _, o := range objects {
		if _, set := replicasOf(o); !set {
			continue
		}
		scaled, err := scalers.scales(ctx, o)
		if err != nil {
			return err
		}
		if scaled || slices.Contains(rules.pathsFor(o), ReplicasPath) {
			unstructured.RemoveNestedField(o.Object, "spec", "replicas")
		}
	}
	return nil
}
