package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"text/template"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// deployedRevisions selects the Secret in which Helm keeps each release's current revision.
const deployedRevisions = "owner=helm,status=deployed"

// peerRelease is a release of the bundle, as Sveltos is to install it.
type peerRelease struct {
	Name      string   `json:"name"`
	Namespace string   `json:"namespace"`
	Chart     string   `json:"chart"`
	DependsOn []string `json:"dependsOn"`
	Values    struct {
		Data map[string]string `json:"data,omitempty"`
	} `json:"values"`

	chartVersion string
	// revision counts the install and the changes of Values since.
	revision int
}

// peerReleases renders Slipway's bundle at a version, given the releases of the version before, if any. They go in
// namespaces of their own, so that Sveltos finds nothing done for it.
func peerReleases(version string, before []peerRelease) ([]peerRelease, error) {
	metadata, err := chartutil.LoadChartfile(filepath.Join(chart, chartutil.ChartfileName))
	if err != nil {
		return nil, err
	}
	source, err := template.New("bundle").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(fmt.Sprintf(bundle, version))
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := source.Execute(&text, fields{"Values": map[string]string{"greeting": "hello"}}); err != nil {
		return nil, err
	}
	var rendered struct {
		Releases []peerRelease `json:"releases"`
	}
	if err := yaml.UnmarshalStrict(text.Bytes(), &rendered); err != nil {
		return nil, fmt.Errorf("translating the bundle for Sveltos: %w", err)
	}
	listed := map[string]bool{}
	for i := range rendered.Releases {
		r := &rendered.Releases[i]
		if slices.ContainsFunc(r.DependsOn, func(name string) bool { return !listed[name] }) {
			return nil, fmt.Errorf("release %s: Sveltos installs in the bundle's order; list it after %v", r.Name, r.DependsOn)
		}
		listed[r.Name] = true
		r.Namespace, r.chartVersion, r.revision = "peer-"+r.Namespace, metadata.Version, 1
		if before != nil {
			r.revision = before[i].revision
			if !maps.Equal(r.Values.Data, before[i].Values.Data) {
				r.revision++
			}
		}
	}
	return rendered.Releases, nil
}

// deployedRevision returns 0 if none of the Secrets is the release's.
func (r peerRelease) deployedRevision(secrets []*unstructured.Unstructured) (newest int) {
	for _, o := range secrets {
		if labels := o.GetLabels(); o.GetNamespace() == r.Namespace && labels["name"] == r.Name {
			revision, _ := strconv.Atoi(labels["version"])
			newest = max(newest, revision)
		}
	}
	return newest
}

// requireNoReleases also fills the client's discovery cache, which would otherwise be done on Sveltos's clock.
func requireNoReleases(ctx context.Context, cluster *object.Client, releases []peerRelease) error {
	for _, r := range releases {
		found, err := cluster.Find(ctx, object.NewRef(gvr.Deployment, r.Namespace, r.Name))
		if err != nil {
			return err
		}
		if found != nil {
			return fmt.Errorf("%s exists before Sveltos has started", object.RefOf(found))
		}
	}
	return nil
}

// awaitReleases waits until Helm has stored each release's revision as deployed, and its Deployment is rolled out.
func awaitReleases(ctx context.Context, cluster *object.Client, releases []peerRelease) error {
	err := cluster.WaitAll(ctx, gvr.Secret, "", deployedRevisions, func(all []*unstructured.Unstructured) (bool, string, error) {
		for _, r := range releases {
			if r.deployedRevision(all) < r.revision {
				return false, fmt.Sprintf("revision %d of release %s is not deployed", r.revision, r.Name), nil
			}
		}
		return true, "", nil
	})
	if err != nil {
		return err
	}
	for _, r := range releases {
		if err := cluster.Wait(ctx, object.NewRef(gvr.Deployment, r.Namespace, r.Name), object.Ready); err != nil {
			return err
		}
	}
	return nil
}

// verifyReleases checks that each release has its values, and was written once for each change of them.
func verifyReleases(ctx context.Context, cluster *object.Client, releases []peerRelease) error {
	secrets, err := cluster.List(ctx, gvr.Secret, "", deployedRevisions)
	if err != nil {
		return err
	}
	for _, r := range releases {
		if revision := r.deployedRevision(secrets); revision != r.revision {
			return fmt.Errorf("release %s is at revision %d, not %d", r.Name, revision, r.revision)
		}
		ref, config := object.NewRef(gvr.ConfigMap, r.Namespace, r.Name), &corev1.ConfigMap{}
		if err := cluster.GetInto(ctx, ref, config); err != nil {
			return err
		}
		if !maps.Equal(config.Data, r.Values.Data) {
			return fmt.Errorf("%s holds %v, not %v", ref, config.Data, r.Values.Data)
		}
	}
	return nil
}
