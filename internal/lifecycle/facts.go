package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/machines"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

// facts returns what a bundle sees as .Cluster. The Kubernetes version is the record's where it has one, so that a
// bundle renders the same before, during and after an upgrade.
func (r *run) facts(ctx context.Context) (platform.Cluster, error) {
	facts := recordFacts(r.record, r.cluster.client.Config().Host)
	if name := clusterName(r.record); name != "" {
		observed, err := machines.Observe(ctx, r.admin, r.record.Namespace, name)
		if err != nil {
			return facts, err
		}
		facts.PodCIDRs, facts.ServiceCIDRs = observed.PodCIDRs, observed.ServiceCIDRs
	}
	if facts.KubernetesVersion == "" {
		version, err := r.cluster.client.Discovery().ServerVersion()
		if err != nil {
			return facts, fmt.Errorf("reading the cluster's version: %w", err)
		}
		facts.KubernetesVersion = version.GitVersion
	}
	r.cluster.version = facts.KubernetesVersion
	return facts, nil
}

// standInFacts returns facts for a cluster that cannot be asked. Desired may be nil.
func standInFacts(record *v1.WorkloadCluster, desired *machines.Desired) platform.Cluster {
	facts := recordFacts(record, "https://"+record.Name+".invalid:6443")
	if desired != nil {
		manifest := clusterManifest(desired).Object
		facts.PodCIDRs, _, _ = unstructured.NestedStringSlice(manifest, "spec", "clusterNetwork", "pods", "cidrBlocks")
		facts.ServiceCIDRs, _, _ = unstructured.NestedStringSlice(manifest, "spec", "clusterNetwork", "services", "cidrBlocks")
	}
	return facts
}

func recordFacts(record *v1.WorkloadCluster, endpoint string) platform.Cluster {
	facts := platform.Cluster{
		Name:              record.Name,
		Namespace:         record.Namespace,
		Labels:            record.Labels,
		KubernetesVersion: record.Spec.KubernetesVersion,
		APIEndpoint:       endpoint,
	}
	if address, err := url.Parse(endpoint); err == nil {
		facts.APIHost, facts.APIPort = address.Hostname(), cmp.Or(address.Port(), "443")
	}
	for _, secret := range record.Spec.ImagePullSecrets {
		facts.ImagePullSecrets = append(facts.ImagePullSecrets, secret.Name)
	}
	return facts
}

// clusterManifest returns the Cluster among the rendered objects. Rendering refuses a template that has none.
func clusterManifest(desired *machines.Desired) *unstructured.Unstructured {
	for _, o := range desired.Objects {
		if object.RefOf(o).Same(desired.Cluster) {
			return o
		}
	}
	return &unstructured.Unstructured{Object: map[string]any{}}
}
