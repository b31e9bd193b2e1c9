package capi

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/pkg/object"
)

// GetCluster reads a Cluster, in whichever version of Cluster API the admin cluster prefers.
func GetCluster(ctx context.Context, admin *object.Client, namespace, name string) (contract.Object, error) {
	kind := schema.GroupVersionKind{Group: contract.Group, Kind: contract.Cluster}
	return getPreferred(ctx, admin, object.NewRef(kind, namespace, name))
}

// getPreferred reads an object whose Ref has no version. A 404 for the resource as a whole is not reported as absence,
// because that would stall the record or delete its credentials. The next call uses the version that is served then.
func getPreferred(ctx context.Context, admin *object.Client, ref object.Ref) (contract.Object, error) {
	o, err := admin.Get(ctx, ref)
	if apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err) {
		return nil, fmt.Errorf("%v; the admin cluster has stopped serving the version of its API that was in use, so try again", err)
	}
	return o, err
}

// Count returns how many machines a Cluster wants, and how many of them are ready.
func Count(ctx context.Context, admin *object.Client, namespace, name string) (v1.Count, error) {
	cluster, err := GetCluster(ctx, admin, namespace, name)
	if err != nil {
		return v1.Count{}, err
	}
	s, err := readSnapshotOf(ctx, admin, cluster)
	return count(s), err
}

// Pool is a control plane's machines, or a pool's.
type Pool struct {
	// Name is empty for the control plane.
	Name, KubernetesVersion string
	Machines                v1.Count
}

// Pools returns a Cluster's control plane, if that has machines, and its pools.
func Pools(ctx context.Context, admin *object.Client, namespace, name string) (pools []Pool, _ error) {
	cluster, err := GetCluster(ctx, admin, namespace, name)
	if err != nil {
		return nil, err
	}
	s, err := readSnapshotOf(ctx, admin, cluster)
	labelled := func(key, value string) contract.Set {
		return s.Machines.Where(func(m contract.Object) bool {
			has, found := m.GetLabels()[key]
			return found && (value == "" || has == value)
		})
	}
	if s.ControlPlane != nil && contract.HasMachines(s.ControlPlane) {
		own := readiness.Snapshot{ControlPlane: s.ControlPlane, Machines: labelled("cluster.x-k8s.io/control-plane", "")}
		pools = append(pools, Pool{KubernetesVersion: contract.Text(s.ControlPlane, "spec.version"), Machines: count(own)})
	}
	for _, worker := range slices.Concat(s.Deployments, s.Pools) {
		own := readiness.Snapshot{Pools: contract.Set{worker}}
		if contract.Is(worker, contract.MachineDeployment) {
			own = readiness.Snapshot{Deployments: contract.Set{worker}, Machines: labelled("cluster.x-k8s.io/deployment-name", worker.GetName())}
		}
		pools = append(pools, Pool{
			Name: cmp.Or(contract.EntryName(worker), render.WorkerName(worker)), KubernetesVersion: contract.Text(worker, "spec.template.spec.version"), Machines: count(own),
		})
	}
	return pools, err
}

func count(s readiness.Snapshot) v1.Count {
	total, ready := 0, 0
	for _, o := range slices.Concat(s.Deployments, s.Pools, contract.Set{s.ControlPlane}) {
		replicas, _ := contract.Number(o, "spec.replicas")
		if o != nil && (contract.IsWorker(o) || contract.HasMachines(o)) {
			total += replicas
		}
	}
	for _, pool := range s.Pools {
		ready += readiness.ReadyIn(pool)
	}
	ready += len(s.Machines.Where(func(m contract.Object) bool {
		return contract.MachineReady(m) && m.GetLabels()["cluster.x-k8s.io/pool-name"] == ""
	}))
	return v1.Count{Ready: int32(min(ready, total)), Total: int32(total)}
}

// readSnapshot reads a cluster's objects. It reads the Cluster first, so that the others are at least as new as its status.
func readSnapshot(ctx context.Context, admin *object.Client, ref object.Ref) (readiness.Snapshot, error) {
	cluster, err := admin.Find(ctx, ref)
	if cluster == nil {
		return readiness.Snapshot{}, err
	}
	return readSnapshotOf(ctx, admin, cluster)
}

func readSnapshotOf(ctx context.Context, admin *object.Client, cluster contract.Object) (readiness.Snapshot, error) {
	s := readiness.Snapshot{Cluster: cluster, Parts: map[contract.Link]contract.Object{}}
	group, reading := errgroup.WithContext(ctx)
	for into, link := range linked(&s) {
		group.Go(func() (err error) {
			*into, err = getPreferred(reading, admin, resolve(cluster.GetNamespace(), link))
			return object.IgnoreAbsent(err)
		})
	}
	for kind, into := range listed(&s) {
		group.Go(func() (err error) {
			*into, err = list(reading, admin, object.RefOf(cluster), kind)
			return err
		})
	}
	err := group.Wait()
	for _, pool := range s.Pools {
		for _, link := range readiness.PartsOf(pool) {
			if err == nil {
				s.Parts[link], err = admin.Find(ctx, resolve(cluster.GetNamespace(), link))
			}
		}
	}
	return s, err
}

// linked maps the fields of a snapshot that hold one object to the Cluster's link to that object, if it has one.
func linked(s *readiness.Snapshot) map[*contract.Object]contract.Link {
	links := map[*contract.Object]contract.Link{
		&s.Infrastructure: contract.Infrastructure(s.Cluster), &s.ControlPlane: contract.ControlPlane(s.Cluster),
	}
	maps.DeleteFunc(links, func(_ *contract.Object, link contract.Link) bool { return link.Name == "" })
	return links
}

// listed maps each kind that is listed to the field of the snapshot that holds it.
func listed(s *readiness.Snapshot) map[string]*contract.Set {
	return map[string]*contract.Set{
		contract.MachineDeployment: &s.Deployments, contract.MachinePool: &s.Pools,
		contract.MachineSet: &s.Sets, contract.Machine: &s.Machines,
	}
}

func list(ctx context.Context, admin *object.Client, cluster object.Ref, kind string) (contract.Set, error) {
	found, err := admin.List(ctx, coreKind(cluster, kind), cluster.Namespace, selector(cluster))
	return found, object.IgnoreAbsent(err)
}

// resolve returns the Ref of a link. It has no version, since v1beta2 links give none, so the preferred one is read.
func resolve(namespace string, link contract.Link) object.Ref {
	return object.NewRef(link.WithVersion(""), namespace, link.Name)
}

// preferred returns ref at the version that the server prefers, which every watch should use. A watch at another version gets
// no more events once Cluster API cannot convert one object of the kind, in any namespace.
func preferred(ref object.Ref) object.Ref {
	return object.NewRef(ref.GroupVersionKind().GroupKind().WithVersion(""), ref.Namespace, ref.Name)
}

func coreKind(cluster object.Ref, kind string) schema.GroupVersionKind {
	return cluster.GroupVersionKind().GroupVersion().WithKind(kind)
}

func selector(cluster object.Ref) string { return contract.ClusterLabel + "=" + cluster.Name }
