package render

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
)

// PoolLabel holds the name of the node pool that a MachineDeployment or MachinePool was made for.
const PoolLabel = "slipway.dev/pool"

// replaceParts replaces the template's workers and control plane with those of the record's pools and control plane. It
// returns the rest of the cluster's objects, and the new ones.
func (b *builder) replaceParts(ctx context.Context, base *output, objects contract.Set) (rest, own contract.Set, err error) {
	var pools contract.Set
	if len(b.record.Spec.NodePools) > 0 {
		prototypes := objects.Reach(workersWithChecks(objects)...)
		rest = objects.Reach(objects.Without(prototypes...)...)
		for _, s := range poolScopes(b.record) {
			copies, shared, err := b.copyWorker(ctx, s, base)
			if err != nil {
				return nil, nil, err
			}
			pools = append(pools, copies...)
			for _, link := range shared {
				rest = append(rest, objects.Find(link))
			}
		}
		objects = objects.Where(func(o contract.Object) bool { return slices.Contains(rest, o) })
	}
	rest, own, err = b.ownControlPlane(ctx, objects)
	return rest, append(own, pools...), err
}

func workersWithChecks(objects contract.Set) contract.Set {
	found := objects.Where(contract.IsWorker)
	for _, worker := range found {
		found = append(found, healthChecksOf(worker, objects)...)
	}
	return found
}

// healthChecksOf returns the MachineHealthChecks that select a worker by its name. One that selects by another label
// matches the worker's copies too, and needs no copy itself.
func healthChecksOf(worker contract.Object, objects contract.Set) contract.Set {
	return objects.Where(func(o contract.Object) bool {
		selector, _ := contract.Field(o, "spec.selector.matchLabels").(map[string]any)
		for key, value := range selector {
			if contract.Is(o, contract.MachineHealthCheck) && key != contract.ClusterLabel && value == worker.GetName() {
				return true
			}
		}
		return false
	})
}

// WorkerName returns a worker's name without the cluster's name, as a pool's "from" and plans use it.
func WorkerName(worker contract.Object) string {
	if pool := worker.GetLabels()[PoolLabel]; pool != "" {
		return pool
	}
	return strings.TrimPrefix(worker.GetName(), contract.Text(worker, "spec.clusterName")+"-")
}

// choose returns the index of the worker that a pool copies. If there is none, it records a problem and returns -1.
func (b *builder) choose(s scope, kinds []string) int {
	switch {
	case len(kinds) == 0:
		b.refuse(s.field, "template %s has no workers to copy; remove spec.nodePools, or use another template", b.template.ref)
		return -1
	case s.pool.From == "":
		return max(0, slices.Index(kinds, s.pool.Name))
	case !slices.Contains(kinds, s.pool.From):
		b.refuse(s.field+".from", "template %s has no worker %q, only %s%s",
			b.template.ref, s.pool.From, strings.Join(kinds, ", "), problem.Suggest(s.pool.From, kinds))
	}
	return slices.Index(kinds, s.pool.From)
}

// copyWorker returns a pool's own objects, and links to the objects in base that the pool can share.
func (b *builder) copyWorker(ctx context.Context, s scope, base *output) (copies contract.Set, shared []contract.Link, err error) {
	out, err := b.render(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	workers := out.objects.Where(contract.IsWorker)
	chosen := b.choose(s, workerNames(workers))
	if chosen < 0 {
		return nil, nil, nil
	}
	prototype, name := workers[chosen], Fit(b.record.Name+"-"+s.pool.Name, maxNameLength)
	checks := healthChecksOf(prototype, out.objects)
	names := map[contract.Object]string{}
	for _, part := range out.objects.Reach(append(contract.Set{prototype}, checks...)...) {
		link := contract.LinkTo(part)
		direct := part == prototype || part == out.objects.Find(contract.Infrastructure(prototype)) ||
			part == out.objects.Find(contract.Bootstrap(prototype))
		if !direct && !slices.Contains(checks, part) && equal(base.objects.Find(link), part) {
			shared = append(shared, link)
			continue
		}
		copied := part.DeepCopy()
		copies, names[copied] = append(copies, copied), name
		if !direct {
			suffix := strings.TrimPrefix(strings.TrimPrefix(link.Name, prototype.GetName()+"-"), b.record.Name+"-")
			names[copied] = Fit(name+"-"+suffix, maxNameLength)
		}
	}
	b.markUsed(out, copies)
	copies.Rename(names)
	for _, o := range copies {
		b.renameWithin(o, prototype, name, s.pool.Name)
	}
	worker := copies[0]
	section(worker.Object, "metadata.labels")[PoolLabel] = s.pool.Name
	setSize(worker.Object, section(worker.Object, "spec"), s.pool)
	setProviderSize(worker, copies.Find(contract.Infrastructure(worker)), s.pool)
	b.setLabelsAndTaints(s, section(worker.Object, "spec.template"), section(worker.Object, "spec.template.spec"),
		copies.Find(contract.Bootstrap(worker)), copies.Find(contract.Infrastructure(worker)))
	return copies, shared, nil
}

func workerNames(workers contract.Set) []string {
	var names []string
	for _, worker := range workers {
		names = append(names, WorkerName(worker))
	}
	return names
}

// renameWithin replaces the prototype's name where it is not a reference: in labels, in selectors, and in the name that a
// provider gives the pool in its cloud. Two pools would otherwise select the same machines.
func (b *builder) renameWithin(o, prototype contract.Object, name, pool string) {
	var visit func(field string, value any)
	visit = func(field string, value any) {
		for _, item := range contract.Maps(value) {
			visit(field, item)
		}
		fields, _ := value.(map[string]any)
		if contract.LinkIn(fields).Name != "" || strings.Contains(strings.ToLower(field), "secret") {
			return
		}
		for key, value := range fields {
			isName := key == "name" || strings.HasSuffix(key, "Name") && key != "clusterName" && !strings.Contains(strings.ToLower(key), "secret")
			isLabel := (field == "labels" || field == "matchLabels") && key != contract.ClusterLabel
			switch {
			case value == prototype.GetName() && (isLabel || isName && prototype.GetName() != b.record.Name):
				fields[key] = name
			case value == WorkerName(prototype) && isName && field == "spec" && contract.Is(prototype, contract.MachinePool):
				fields[key] = pool
			default:
				visit(key, value)
			}
		}
	}
	visit("spec", o.Object["spec"])
	visit("labels", contract.Field(o, "metadata.labels"))
}

func replicasOf(pool *v1.NodePool) int64 {
	switch {
	case pool.Autoscaling != nil:
		return int64(pool.Autoscaling.Min)
	case pool.Replicas != nil:
		return int64(*pool.Replicas)
	}
	return 1
}

// setSize sizes a worker or a topology entry, whose metadata is in holder and whose replicas are in spec. Cluster API keeps
// the current count if one write both removes replicas and adds the autoscaler's annotations.
func setSize(holder, spec map[string]any, pool *v1.NodePool) {
	if pool.Autoscaling == nil {
		annotations, _ := contract.At(holder, "metadata.annotations").(map[string]any)
		delete(annotations, contract.MinSizeAnnotation)
		delete(annotations, contract.MaxSizeAnnotation)
		spec["replicas"] = replicasOf(pool)
		return
	}
	delete(spec, "replicas")
	annotate(holder, contract.MinSizeAnnotation, strconv.Itoa(int(pool.Autoscaling.Min)))
	annotate(holder, contract.MaxSizeAnnotation, strconv.Itoa(int(pool.Autoscaling.Max)))
	// When the pool has no Nodes, the autoscaler reads these annotations to decide whether a pod would fit.
	if len(pool.Labels) > 0 {
		annotate(holder, "capacity.cluster-autoscaler.kubernetes.io/labels", labelFlag(pool.Labels))
	}
	if len(pool.Taints) > 0 {
		annotate(holder, "capacity.cluster-autoscaler.kubernetes.io/taints", strings.Join(taintFlags(pool.Taints), ","))
	}
}

// normalizeWorkers removes replicas from workers that the template autoscales. It also shortens names that are too long for
// the labels in which Cluster API puts them.
func normalizeWorkers(objects contract.Set) {
	names := map[contract.Object]string{}
	for _, worker := range objects.Where(contract.IsWorker) {
		annotations := worker.GetAnnotations()
		if annotations[contract.MinSizeAnnotation] != "" && annotations[contract.MaxSizeAnnotation] != "" {
			delete(section(worker.Object, "spec"), "replicas")
		}
		if len(worker.GetName()) > maxNameLength {
			section(worker.Object, "metadata.labels")[PoolLabel] = Fit(WorkerName(worker), maxNameLength)
			names[worker] = Fit(worker.GetName(), maxNameLength)
		}
	}
	objects.Rename(names)
	for _, o := range objects {
		for _, path := range []string{"metadata.labels", "spec.selector.matchLabels", "spec.template.metadata.labels"} {
			labels, _ := contract.Field(o, path).(map[string]any)
			for key, value := range labels {
				if text, _ := value.(string); len(text) > maxNameLength {
					labels[key] = Fit(text, maxNameLength)
				}
			}
		}
	}
}

func equal(a, b contract.Object) bool {
	return a != nil && b != nil && reflect.DeepEqual(a.Object, b.Object)
}
