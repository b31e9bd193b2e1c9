package capi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Prepared holds the changes that make the admin cluster match one record. Prepare returns it, and the caller then runs
// Apply and Finish.
type Prepared struct {
	applier applier
	diff    diff
	plan    Plan

	// Apply and Finish add to notes, and Finish sets count.
	notes []string
	count atomic.Pointer[v1.Count]
}

// Prepare validates the desired objects against the admin cluster, dry-runs each of them and plans the changes. It writes
// nothing, and reports all the objects' problems at once.
func Prepare(ctx context.Context, admin *object.Client, desired *Desired, owner object.Owner, state State) (*Prepared, error) {
	served, kindsErr := checkKinds(admin, desired.Objects)
	if kindsErr != nil && !problem.Is(kindsErr) || served.Cluster() == nil {
		return nil, kindsErr
	}
	live, err := readSnapshot(ctx, admin, desired.Cluster)
	if err != nil {
		return nil, err
	}
	readAt := time.Now()
	if err := checkIdentity(desired, live, state); err != nil {
		return nil, err
	}
	// This comes after checkIdentity, which gives the better error for a restored kubeconfig whose Cluster is still absent.
	if live.Cluster == nil {
		if err := checkKubeconfig(ctx, admin, desired); err != nil {
			return nil, err
		}
	}
	if err := checkUpgrade(contract.Set(desired.Objects).Version(), live); err != nil {
		return nil, errors.Join(kindsErr, err)
	}
	p := &Prepared{applier: applier{admin: admin, owner: owner, desired: new(*desired)}}
	served, err = p.applier.keepNames(ctx, served, live)
	if err != nil {
		return nil, err
	}
	uncovered, workersErr := p.applier.checkWorkers(live, state)
	p.diff, err = p.applier.diff(ctx, served, live)
	unreachable, poolsErr := checkPools(p.diff)
	if err := errors.Join(kindsErr, workersErr, err, poolsErr); err != nil {
		return nil, err
	}
	p.diff = recreateSets(p.diff)
	p.diff.readAt, p.diff.warnings = readAt, slices.Concat(p.diff.warnings, uncovered, unreachable, patchWarnings(p.diff))
	p.plan, err = makePlan(ctx, p.applier, p.diff, state)
	return p, err
}

// Plan returns the changes that Apply and Finish would make.
func (p *Prepared) Plan() Plan { return p.plan }

// Paused reports whether the Cluster is paused, in which case Apply and Finish do nothing.
func (p *Prepared) Paused() bool {
	return p.diff.live.Cluster != nil && contract.Paused(p.diff.live.Cluster)
}

// RunningVersion returns the control plane's version, or "" if it has none yet. If that is the wanted version, it returns
// the record's spelling, because a managed control plane reports v1.34.3 as v1.34.0 or v1.34.3-eks-1.
func (p *Prepared) RunningVersion() string {
	controlPlane, wanted := p.diff.live.ControlPlane, p.diff.objects.Version()
	running := contract.RunningVersion(controlPlane)
	if running == "" || !contract.Reached(controlPlane, wanted) {
		return running
	}
	return cmp.Or(wanted, running)
}

// checkKinds returns the objects whose kind the admin cluster serves, in the scope that the template gives them. The error
// has a problem for each of the others.
func checkKinds(admin *object.Client, objects contract.Set) (served contract.Set, err error) {
	var problems []error
	var versions []string
	absent := map[string][]string{}
	for _, o := range objects {
		namespaced, err := admin.Namespaced(o.GroupVersionKind())
		switch {
		case object.IsAbsent(err):
			version := o.GetAPIVersion()
			if absent[version] == nil {
				versions = append(versions, version)
			}
			if !slices.Contains(absent[version], o.GetKind()) {
				absent[version] = append(absent[version], o.GetKind())
			}
		case err != nil:
			return nil, err
		case !namespaced && o.GetNamespace() != "":
			problems = append(problems, problem.Field("spec.template", "%s is cluster-scoped; publish the template with "+
				"{kind: %s} under spec.outside, or drop the object with a patch", contract.LinkTo(o), o.GetKind()))
		case namespaced && o.GetNamespace() == "":
			problems = append(problems, problem.Field("spec.template",
				"%s needs a namespace; give one in the template's spec.outside, or remove that entry", contract.LinkTo(o)))
		default:
			served = append(served, o)
		}
	}
	for _, version := range versions {
		fix := "install the provider, as with clusterctl init"
		kind := schema.FromAPIVersionAndKind(version, absent[version][0]).GroupKind()
		if other, err := admin.Mapper().Find(kind.WithVersion("")); err == nil {
			fix = fmt.Sprintf("it has %s, so use a template for that version, or upgrade the provider", other.GroupVersionKind.Version)
		}
		problems = append(problems, problem.Field("spec.template", "the admin cluster does not serve %s in %s; %s",
			strings.Join(absent[version], ", "), version, fix))
	}
	return served, errors.Join(problems...)
}

// collectionLag is how long the garbage collector may take to delete the Secrets of a deleted Cluster.
const collectionLag = 15 * time.Second

// checkKubeconfig refuses a new Cluster if a Secret already has the name of its kubeconfig. Cluster API would keep that
// Secret, so Slipway would install the platform in the cluster that it points to, and later clean that cluster up.
func checkKubeconfig(ctx context.Context, admin *object.Client, desired *Desired) error {
	ref := object.NewRef(gvr.Secret, desired.Cluster.Namespace, desired.Cluster.Name+"-kubeconfig")
	if slices.ContainsFunc(refsOf(desired.Objects), ref.Same) {
		return nil
	}
	secret, err := admin.Find(ctx, ref)
	if secret == nil {
		return err
	}
	if len(secret.GetOwnerReferences()) > 0 {
		waitCtx, cancel := context.WithTimeout(ctx, collectionLag)
		defer cancel()
		if admin.Wait(waitCtx, ref, object.Gone) == nil || ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return problem.New("%s exists, and would be taken for the kubeconfig of the new cluster; "+
		"rename that Secret, or give the record another name", ref)
}

// checkIdentity refuses a change that would replace the record's Cluster, its control plane or its infrastructure.
func checkIdentity(desired *Desired, found readiness.Snapshot, state State) error {
	const (
		fix  = "keep the template and variables that made it, or make a new cluster and move the work there"
		gone = "once existed and is gone, and Slipway will not build another in its place; " +
			"restore it, or delete the record and make it again"
	)
	live := found.Cluster
	switch {
	case state.Created && state.Cluster != nil && !state.Cluster.Same(desired.Cluster):
		return problem.Field("spec.template", "this would drop %s for one named %s; %s", state.Cluster, desired.Cluster.Name, fix)
	case live == nil && state.Created:
		return problem.New("%s "+gone, desired.Cluster)
	case live == nil:
		return nil
	case live.GetDeletionTimestamp() != nil:
		return problem.New("%s is being deleted; when it has gone, delete the record and make it again", desired.Cluster)
	}
	wanted := contract.Set(desired.Objects).Cluster()
	if contract.HasTopology(wanted) != contract.HasTopology(live) {
		return problem.Field("spec.template", "%s cannot change between a ClusterClass and plain objects, "+
			"which would drop its control plane and infrastructure; %s", desired.Cluster, fix)
	}
	if contract.HasTopology(wanted) {
		return nil // Cluster API itself refuses a class with other kinds.
	}
	var problems []error
	for _, part := range []struct {
		link  func(contract.Object) contract.Link
		found contract.Object
	}{{contract.Infrastructure, found.Infrastructure}, {contract.ControlPlane, found.ControlPlane}} {
		now := part.link(live)
		switch {
		case now.Name == "":
		case now != part.link(wanted):
			problems = append(problems, problem.Field("spec.template", "this would drop the cluster's %s; %s", now, fix))
		case part.found != nil || contract.Set(desired.Objects).Find(now) == nil:
		// Both are created before the Cluster, so this one was lost. A new one would mean another network, or an empty etcd.
		case !state.Created:
			problems = append(problems, problem.New("%s exists without its %s, and Slipway will not build a blank one for it; "+
				"restore that, or give the record another name to make a new cluster", desired.Cluster, now))
		default:
			problems = append(problems, problem.New("the cluster's %s "+gone, now))
		}
	}
	return errors.Join(problems...)
}

// checkUpgrade refuses a downgrade and a skipped minor version. It allows the next minor version only when the control plane
// and all workers have reached the current one.
func checkUpgrade(wanted string, live readiness.Snapshot) error {
	const field = "spec.kubernetesVersion"
	running := contract.RunningVersion(live.ControlPlane)
	asked := cmp.Or(contract.Text(live.Cluster, "spec.topology.version"), contract.Text(live.ControlPlane, "spec.version"), running)
	to, errTo := version.ParseGeneric(wanted)
	from, errFrom := version.ParseGeneric(asked)
	if errTo != nil || errFrom != nil {
		return nil //nolint:nilerr // There is no version yet, or the provider chooses it.
	}
	if contract.Behind(wanted, asked) {
		// A patch upgrade that the control plane never reached can be reverted.
		if to.Minor() == from.Minor() && !contract.Behind(wanted, running) {
			return nil
		}
		return problem.Field(field, "%s is below the cluster's %s, and Kubernetes cannot be downgraded; set %s or later",
			wanted, asked, asked)
	}
	if to.Major() != from.Major() {
		return problem.Field(field, "%s is another major version than the cluster's %s; raise one minor version at a time", wanted, asked)
	}
	if to.Minor() > from.Minor()+1 {
		var path []string
		for minor := from.Minor() + 1; minor < to.Minor() && len(path) < 10; minor++ {
			path = append(path, fmt.Sprintf("v%d.%d", to.Major(), minor))
		}
		return problem.Field(field, "%s is %d minor versions above the cluster's %s; go one at a time: %s, then %s",
			wanted, to.Minor()-from.Minor(), asked, strings.Join(path, ", then "), wanted)
	}
	if to.Minor() == from.Minor() {
		return nil
	}
	behind := func(text string) bool {
		v, err := version.ParseGeneric(text)
		return err == nil && v.Minor() < from.Minor()
	}
	for _, o := range slices.Concat(live.Deployments, live.Pools, live.Machines) {
		if at := cmp.Or(contract.Text(o, "spec.template.spec.version"), contract.Text(o, "spec.version")); behind(at) {
			return problem.Field(field, "%s is still at %s; finish the upgrade to %s before going on to %s",
				contract.LinkTo(o), at, asked, wanted)
		}
	}
	if behind(running) {
		return problem.Field(field, "the control plane is still at %s; finish the upgrade to %s before going on to %s",
			running, asked, wanted)
	}
	return nil
}
