package render

import (
	"context"
	"strings"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
)

// ownControlPlane takes the control plane, and the objects that it refers to, from the output for its own variables. It
// returns the rest of the cluster's objects, and the new ones.
func (b *builder) ownControlPlane(ctx context.Context, objects contract.Set) (rest, own contract.Set, err error) {
	s, link := controlPlaneScope(b.record), contract.ControlPlane(objects.Cluster())
	old := objects.Find(link)
	if len(s.variables) == 0 || old == nil {
		return objects, nil, nil
	}
	out, err := b.render(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	controlPlane := out.objects.Find(link)
	if controlPlane == nil {
		b.refuse(s.field+".variables", "these variables rename the control plane; set them under spec.variables")
		return objects, nil, nil
	}
	replaced := objects.Reach(old)
	usedElsewhere := objects.Without(old).Reach(objects.Without(replaced...)...)
	names := map[contract.Object]string{}
	for _, part := range out.objects.Reach(controlPlane) {
		before := objects.Find(contract.LinkTo(part))
		shared := usedElsewhere.Find(contract.LinkTo(part)) != nil
		if shared && equal(before, part) {
			continue
		}
		own = append(own, part.DeepCopy())
		if shared {
			names[own[len(own)-1]] = Fit(part.GetName()+"-cp", maxNameLength)
		}
	}
	own.Rename(names)
	b.markUsed(out, own)
	return objects.Without(replaced.Without(usedElsewhere...)...), own, nil
}

// setControlPlaneVersionAndSize applies the record's version and replicas, even if the template has no variables for them.
func (b *builder) setControlPlaneVersionAndSize(objects contract.Set) {
	holder, versionAt, sizeAt := objects.Find(contract.ControlPlane(objects.Cluster())), "spec", "spec"
	if contract.HasTopology(objects.Cluster()) {
		holder, versionAt, sizeAt = objects.Cluster(), "spec.topology", "spec.topology.controlPlane"
	}
	if size := b.record.Spec.ControlPlane; size != nil && size.Replicas != nil {
		if contract.Field(holder, sizeAt+".replicas") != nil || holder != nil && contract.HasMachines(holder) {
			section(holder.Object, sizeAt)["replicas"] = int64(*size.Replicas)
		} else if *size.Replicas != 1 {
			b.warn("spec.controlPlane.replicas is ignored: the control plane of template %s has no machines to count",
				b.template.ref)
		}
	}
	wanted, written := b.record.Spec.Written().KubernetesVersion, contract.Text(holder, versionAt+".version")
	switch {
	case written == "":
		b.warn("spec.kubernetesVersion is not passed on: the control plane of template %s has no version; a patch can set one",
			b.template.ref)
	case contract.SameRelease(written, wanted):
	case b.template.versionAlias != "" && strings.HasPrefix(written, "v1."):
		b.refuse("spec.kubernetesVersion", "this is %s, but %s makes the control plane %s; remove that variable, and write any suffix here",
			wanted, b.template.versionAlias, written)
	case b.template.versionAlias != "": // A distribution with numbers of its own, such as OpenShift.
		b.warn("spec.kubernetesVersion is not passed on: the control plane's version is %s, from %s", written, b.template.versionAlias)
	default:
		section(holder.Object, versionAt)["version"] = wanted
		for _, worker := range objects.Where(contract.IsWorker) {
			if contract.Text(worker, "spec.template.spec.version") == written {
				section(worker.Object, "spec.template.spec")["version"] = wanted
			}
		}
	}
	for _, worker := range objects.Where(contract.IsWorker) {
		switch running := contract.Text(holder, versionAt+".version"); {
		case written == "" || contract.Text(worker, "spec.template.spec.version") != "":
		case provider.Of(contract.Infrastructure(worker).Kind).Managed && contract.SameRelease(running, wanted):
			section(worker.Object, "spec.template.spec")["version"] = wanted
		default:
			b.warn("spec.kubernetesVersion is not passed on to %s, which upgrades will leave behind; "+
				"a patch can set its spec.template.spec.version", contract.LinkTo(worker))
		}
	}
}
