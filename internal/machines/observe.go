package machines

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/machines/capi"
	"slipway.dev/slipway/internal/machines/progress"
	"slipway.dev/slipway/pkg/object"
)

// Facts are what Cluster API knows of a cluster.
type Facts struct {
	// Endpoint is the URL of the cluster's API, or "" while it has none.
	Endpoint               string
	PodCIDRs, ServiceCIDRs []string
	// KubernetesVersion is the lowest that the control plane runs.
	KubernetesVersion string
	Machines          v1.Count
}

// Observe reads the facts of any Cluster, in whichever version of Cluster API the admin cluster prefers.
func Observe(ctx context.Context, admin *object.Client, namespace, clusterName string) (Facts, error) {
	ref, err := resolve(admin, namespace, capi.Link{GroupKind: schema.GroupKind{Group: capi.Group, Kind: capi.Cluster}, Name: clusterName})
	if err != nil {
		return Facts{}, fmt.Errorf("reading Cluster %s/%s: %w", namespace, clusterName, err)
	}
	cluster, err := admin.Get(ctx, ref)
	if err != nil {
		return Facts{}, err
	}
	s, err := snapshotOf(ctx, admin, cluster)
	if err != nil {
		return Facts{}, err
	}
	facts := Facts{KubernetesVersion: capi.RunningVersion(s.ControlPlane), Machines: count(s)}
	facts.PodCIDRs, _, _ = unstructured.NestedStringSlice(cluster.Object, "spec", "clusterNetwork", "pods", "cidrBlocks")
	facts.ServiceCIDRs, _, _ = unstructured.NestedStringSlice(cluster.Object, "spec", "clusterNetwork", "services", "cidrBlocks")
	if host := capi.Text(cluster, "spec.controlPlaneEndpoint.host"); host != "" {
		port, _ := capi.Number(cluster, "spec.controlPlaneEndpoint.port")
		facts.Endpoint = "https://" + net.JoinHostPort(strings.TrimPrefix(host, "https://"), strconv.Itoa(cmp.Or(port, 443)))
	}
	return facts, nil
}

func count(s progress.Snapshot) v1.Count {
	total, ready := 0, 0
	for _, o := range slices.Concat(s.Deployments, s.Pools, capi.Set{s.ControlPlane}) {
		replicas, _ := capi.Number(o, "spec.replicas")
		if o != nil && (capi.IsWorker(o) || capi.HasMachines(o)) {
			total += replicas
		}
	}
	for _, pool := range s.Pools {
		replicas, _ := capi.Number(pool, "status.readyReplicas")
		ready += replicas
	}
	ready += len(s.Machines.Where(func(m capi.Object) bool {
		return capi.MachineReady(m) && m.GetLabels()["cluster.x-k8s.io/pool-name"] == ""
	}))
	return v1.Count{Ready: int32(min(ready, total)), Total: int32(total)}
}

// snapshot reads a cluster's objects. The Cluster comes first, so that the others are at least as new as its status.
func snapshot(ctx context.Context, admin *object.Client, ref object.Ref) (progress.Snapshot, error) {
	cluster, err := find(ctx, admin, ref)
	if cluster == nil {
		return progress.Snapshot{}, err
	}
	return snapshotOf(ctx, admin, cluster)
}

func snapshotOf(ctx context.Context, admin *object.Client, cluster capi.Object) (progress.Snapshot, error) {
	s := progress.Snapshot{Cluster: cluster}
	group, ctx := errgroup.WithContext(ctx)
	for into, link := range linked(&s) {
		group.Go(func() error {
			ref, err := resolve(admin, cluster.GetNamespace(), link)
			if err == nil {
				*into, err = find(ctx, admin, ref)
			}
			if object.IsAbsent(err) {
				return nil
			}
			return err
		})
	}
	for kind, into := range listed(&s) {
		group.Go(func() (err error) {
			*into, err = list(ctx, admin, object.RefOf(cluster), kind)
			return err
		})
	}
	err := group.Wait()
	return s, err
}

// linked returns the fields of a snapshot that its Cluster has a link for.
func linked(s *progress.Snapshot) map[*capi.Object]capi.Link {
	links := map[*capi.Object]capi.Link{&s.Infrastructure: capi.Infrastructure(s.Cluster), &s.ControlPlane: capi.ControlPlane(s.Cluster)}
	maps.DeleteFunc(links, func(_ *capi.Object, link capi.Link) bool { return link.Name == "" })
	return links
}

// listed returns the fields of a snapshot that hold all of a kind.
func listed(s *progress.Snapshot) map[string]*capi.Set {
	return map[string]*capi.Set{capi.MachineDeployment: &s.Deployments, capi.MachinePool: &s.Pools, capi.MachineSet: &s.Sets, capi.Machine: &s.Machines}
}

func list(ctx context.Context, admin *object.Client, cluster object.Ref, kind string) (capi.Set, error) {
	found, err := admin.List(ctx, coreKind(cluster, kind), cluster.Namespace, selector(cluster))
	if object.IsAbsent(err) {
		return nil, nil
	}
	return found, err
}

// resolve finds the version for a link, which v1beta2 leaves out.
func resolve(admin *object.Client, namespace string, link capi.Link) (object.Ref, error) {
	mapping, err := admin.Mapper().RESTMapping(link.GroupKind)
	if err != nil {
		return object.Ref{}, err
	}
	return object.NewRef(mapping.GroupVersionKind, namespace, link.Name), nil
}

func coreKind(cluster object.Ref, kind string) schema.GroupVersionKind {
	return cluster.GroupVersionKind().GroupVersion().WithKind(kind)
}

func selector(cluster object.Ref) string { return capi.ClusterLabel + "=" + cluster.Name }
