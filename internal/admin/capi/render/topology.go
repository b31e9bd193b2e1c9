package render

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"slipway.dev/slipway/internal/admin/capi/contract"
)

// entry is a group of workers in a Cluster's topology.
type entry struct {
	list   string
	fields map[string]any
}

// entriesOf returns the workers in a Cluster's topology, followed by the other worker classes of its ClusterClass.
func entriesOf(objects contract.Set) (entries []entry, names []string) {
	add := func(list string, fields map[string]any, key string) {
		if name, _ := fields[key].(string); !slices.Contains(names, name) {
			entries, names = append(entries, entry{list, fields}), append(names, name)
		}
	}
	for _, list := range contract.TopologyLists() {
		for _, fields := range contract.Maps(contract.Field(objects.Cluster(), "spec.topology.workers."+list)) {
			add(list, fields, "name")
		}
	}
	for _, e := range entries {
		add(e.list, e.fields, "class")
	}
	for _, class := range objects.Where(func(o contract.Object) bool { return contract.Is(o, contract.ClusterClass) }) {
		for _, list := range contract.TopologyLists() {
			for _, fields := range contract.Maps(contract.Field(class, "spec.workers."+list)) {
				add(list, map[string]any{"class": fields["class"]}, "class")
			}
		}
	}
	return entries, names
}

// fillTopology turns pools into entries of a Cluster's topology. Their variables become overrides.
func (b *builder) fillTopology(ctx context.Context, base *output, cluster contract.Object) error {
	if s := controlPlaneScope(b.record); len(s.variables) > 0 {
		out, err := b.render(ctx, s)
		if err != nil {
			return err
		}
		if own, ok := contract.Field(out.objects.Cluster().DeepCopy(), "spec.topology.controlPlane").(map[string]any); ok {
			section(cluster.Object, "spec.topology")["controlPlane"] = own
		}
		b.override(section(cluster.Object, "spec.topology.controlPlane"), out, base)
	}
	if len(b.record.Spec.NodePools) == 0 {
		return nil
	}
	workers := map[string]any{}
	for _, s := range poolScopes(b.record) {
		out, err := b.render(ctx, s)
		if err != nil {
			return err
		}
		entries, names := entriesOf(out.objects)
		// The ClusterClass may be in the admin cluster, and have classes that this template does not use.
		if from := s.pool.From; from != "" && !slices.Contains(names, from) && len(out.objects.Reach(out.objects.Cluster())) == 1 {
			entries, names = append(entries, entry{"machineDeployments", map[string]any{"class": from}}), append(names, from)
		}
		chosen := b.choose(s, names)
		if chosen < 0 {
			continue
		}
		fields := runtime.DeepCopyJSON(entries[chosen].fields)
		fields["name"] = s.pool.Name
		b.override(fields, out, base)
		setSize(fields, fields, s.pool)
		b.setLabelsAndTaints(s, fields, fields, nil, nil)
		b.markUsed(out, contract.Set{{Object: fields}})
		extend(workers, entries[chosen].list, fields)
	}
	section(cluster.Object, "spec.topology")["workers"] = workers
	return nil
}

// override adds to a part of the topology the ClusterClass variables whose values in out differ from those in base.
func (b *builder) override(part map[string]any, out, base *output) {
	overrides, _ := contract.At(part, "variables.overrides").([]any)
	general := contract.Maps(contract.Field(base.objects.Cluster(), "spec.topology.variables"))
	for _, variable := range contract.Maps(contract.Field(out.objects.Cluster(), "spec.topology.variables")) {
		same := slices.ContainsFunc(general, func(other map[string]any) bool { return reflect.DeepEqual(variable, other) })
		written := slices.ContainsFunc(contract.Maps(overrides), func(other map[string]any) bool { return other["name"] == variable["name"] })
		if !same && !written {
			overrides = append(overrides, runtime.DeepCopyJSON(variable))
		}
	}
	if len(overrides) > 0 {
		section(part, "variables")["overrides"] = overrides
	}
	for _, o := range out.objects.Without(out.objects.Cluster()) {
		if len(out.scope.variables) > 0 && !equal(o, base.objects.Find(contract.LinkTo(o))) {
			b.refuse(out.scope.field+".variables", "these change %s, which the whole cluster shares; "+
				"set them under spec.variables, or make them variables of the ClusterClass",
				contract.LinkTo(o))
			return
		}
	}
}
