package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// peerNamespace holds Sveltos's objects in the admin cluster.
const peerNamespace = "sveltos"

var (
	peerClusterKind       = schema.GroupVersionKind{Group: "lib.projectsveltos.io", Version: "v1beta1", Kind: "SveltosCluster"}
	peerProfileKind       = schema.GroupVersionKind{Group: "config.projectsveltos.io", Version: "v1beta1", Kind: "Profile"}
	peerSummaryKind       = peerProfileKind.GroupVersion().WithKind("ClusterSummary")
	peerConfigurationKind = peerProfileKind.GroupVersion().WithKind("ClusterConfiguration")
)

type fields = map[string]any

// register stores a SveltosCluster for each cluster. It marks them ready, which is the job of a controller that is not run.
func (p *peer) register(ctx context.Context, clusters []*harness.Cluster) error {
	if err := p.create(ctx, object.NewRef(gvr.Namespace, "", peerNamespace), &corev1.Namespace{}); err != nil {
		return err
	}
	for _, c := range clusters {
		client, err := object.NewClient(c.Config)
		if err != nil {
			return err
		}
		p.clusters = append(p.clusters, client)
	}
	return each(0, len(clusters), func(i int) error {
		kubeconfig, err := os.ReadFile(clusters[i].Kubeconfig)
		if err != nil {
			return err
		}
		ref := object.NewRef(peerClusterKind, peerNamespace, fmt.Sprintf("c%05d", i))
		secret := &corev1.Secret{Data: map[string][]byte{"value": kubeconfig}}
		if err := p.create(ctx, object.NewRef(gvr.Secret, ref.Namespace, ref.Name), secret); err != nil {
			return err
		}
		err = p.create(ctx, ref, &unstructured.Unstructured{Object: fields{
			"metadata": fields{"labels": fields{"platform": platformName}},
			"spec":     fields{"kubeconfigName": ref.Name},
		}})
		if err != nil {
			return err
		}
		// Sveltos would make this itself, but then often misses it in its cache, and puts off all clusters for 10 s.
		err = p.create(ctx, object.NewRef(peerConfigurationKind, ref.Namespace, "sveltos--"+ref.Name), &unstructured.Unstructured{Object: fields{
			"metadata": fields{"labels": fields{"projectsveltos.io/cluster-name": ref.Name, "projectsveltos.io/cluster-type": "Sveltos"}},
		}})
		if err != nil {
			return err
		}
		_, err = p.admin.Merge(ctx, ref, fields{"status": fields{"ready": true, "connectionStatus": "Healthy"}}, "status")
		return err
	})
}

// onboard stores a Profile with no charts, and waits until Sveltos has taken up every cluster. That is kept off the clock:
// just after its start, and at its first sight of a cluster, Sveltos loses races with its own cache, and each costs 10 s.
func (p *peer) onboard(ctx context.Context) error {
	err := p.create(ctx, object.NewRef(peerProfileKind, peerNamespace, platformName), &unstructured.Unstructured{Object: fields{
		"spec": fields{"clusterSelector": fields{"matchLabels": fields{"platform": platformName}}},
	}})
	if err != nil {
		return err
	}
	return p.admin.WaitAll(ctx, peerSummaryKind, peerNamespace, "", func(all []*unstructured.Unstructured) (bool, string, error) {
		for _, o := range all {
			if len(o.GetFinalizers()) == 0 {
				return false, o.GetName() + " has not been reconciled", nil
			}
		}
		return len(all) == len(p.clusters), "ClusterSummaries are missing", nil
	})
}

// changeProfile sends the releases to maxUpdate clusters at a time, or to all at once if that is 0. Sveltos installs a
// Profile's charts in turn. A Profile for each release would give the bundle's graph, but is slower, since Sveltos looks
// at an unmet dependsOn only every 10 s.
func (p *peer) changeProfile(ctx context.Context, releases []peerRelease, maxUpdate int) error {
	charts, err := p.helmCharts(releases)
	if err != nil {
		return err
	}
	spec := fields{"helmCharts": charts, "maxUpdate": nil}
	if maxUpdate > 0 {
		spec["maxUpdate"] = maxUpdate
	}
	_, err = p.admin.Merge(ctx, object.NewRef(peerProfileKind, peerNamespace, platformName), fields{"spec": spec})
	return err
}

// helmCharts points each release at the chart that Slipway published and installed.
func (p *peer) helmCharts(releases []peerRelease) (charts []any, err error) {
	for _, r := range releases {
		values, err := json.Marshal(r.Values)
		if err != nil {
			return nil, err
		}
		charts = append(charts, fields{
			"repositoryURL": "oci://" + p.registry + "/bench-fleet", "repositoryName": platformName,
			"chartName": r.Chart, "chartVersion": r.chartVersion, "registryCredentialsConfig": fields{"plainHTTP": true},
			"releaseName": r.Name, "releaseNamespace": r.Namespace, "values": string(values),
			"options": fields{"wait": true},
		})
	}
	return charts, nil
}

// awaitProvisioned waits until Sveltos's status says that it has finished with every cluster.
func (p *peer) awaitProvisioned(ctx context.Context) error {
	return p.admin.WaitAll(ctx, peerSummaryKind, peerNamespace, "", func(all []*unstructured.Unstructured) (bool, string, error) {
		for _, o := range all {
			var summary struct {
				Status struct {
					FeatureSummaries []struct {
						Status string `json:"status"`
					} `json:"featureSummaries"`
				} `json:"status"`
			}
			err := object.Into(o, &summary)
			if features := summary.Status.FeatureSummaries; err != nil || len(features) != 1 || features[0].Status != "Provisioned" {
				return false, o.GetName() + " is not Provisioned", err
			}
		}
		return len(all) == len(p.clusters), "ClusterSummaries are missing", nil
	})
}
