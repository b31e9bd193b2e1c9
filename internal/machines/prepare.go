package machines

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"slipway.dev/slipway/internal/machines/capi"
	"slipway.dev/slipway/internal/machines/progress"
	"slipway.dev/slipway/internal/machines/render"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/pkg/object"
)

// concurrency is how many requests one cluster's run has in flight.
const concurrency = 8

// Work is a record's objects, checked against the admin cluster and ready to be written.
type Work struct {
	admin   *object.Client
	owner   object.Owner
	desired *Desired
	// objects are the desired ones, with what a changed Secret must not change put back.
	objects capi.Set
	// live is the cluster as it was found.
	live progress.Snapshot
	// workers are the objects that only workers need. They wait while the control plane moves to a new version.
	workers capi.Set
	// exclusive are the objects that no other cluster may share.
	exclusive capi.Set
	changes   map[capi.Object]object.Change
	plan      Plan
	// leftOver are old templates that only emptied MachineSets used before this run.
	leftOver []object.Ref
	note     string
}

// Prepare checks everything that can be checked without writing, and reports all problems at once.
func Prepare(ctx context.Context, admin *object.Client, desired *Desired, owner object.Owner, state State) (*Work, error) {
	w := &Work{admin: admin, owner: owner, desired: desired, objects: slices.Clone(desired.Objects), changes: map[capi.Object]object.Change{}}
	w.plan.Warnings = slices.Clone(desired.Warnings)
	served, unserved := w.checkKinds()
	if unserved != nil && !problem.Is(unserved) || served.Cluster() == nil {
		return nil, unserved
	}
	var err error
	if w.live, err = snapshot(ctx, admin, desired.Cluster); err != nil {
		return nil, err
	}
	if err := checkIdentity(desired, w.live.Cluster, state); err != nil {
		return nil, err
	}
	if err := checkUpgrade(w.wantedVersion(), w.live); err != nil {
		return nil, errors.Join(unserved, err)
	}
	if err := errors.Join(unserved, w.tryAll(ctx, served)); err != nil {
		return nil, err
	}
	w.workers = w.objects.Reach(w.objects.Where(capi.IsWorker)...).Without(w.objects.Reach(w.objects.Cluster())...)
	return w, w.makePlan(ctx, state)
}

// Paused reports whether the Cluster is paused, in which case Apply and Finish do nothing.
func (w *Work) Paused() bool { return w.live.Cluster != nil && capi.Paused(w.live.Cluster) }

// RunningVersion returns the control plane's version, or "" if there is none yet. Once it has reached the wanted one, it is
// spelt as that is: a managed control plane says v1.34.0 or v1.34.3-eks-1 for v1.34.3.
func (w *Work) RunningVersion() string {
	running := capi.RunningVersion(w.live.ControlPlane)
	if running == "" || w.upgrading() {
		return running
	}
	return cmp.Or(w.wantedVersion(), running)
}

func (w *Work) wantedVersion() string {
	cluster := w.objects.Cluster()
	if capi.HasTopology(cluster) {
		return capi.Text(cluster, "spec.topology.version")
	}
	return capi.Text(w.objects.Find(capi.ControlPlane(cluster)), "spec.version")
}

// checkKinds returns the objects that the admin cluster can hold where the template puts them.
func (w *Work) checkKinds() (served capi.Set, err error) {
	var problems []error
	var versions []string
	absent := map[string][]string{}
	for _, o := range w.objects {
		switch namespaced, err := w.admin.Namespaced(o.GroupVersionKind()); {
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
			problems = append(problems, problem.Field("spec.template", "%s is cluster-scoped; publish the template with {kind: %s} under spec.outside, or drop the object with a patch", capi.LinkTo(o), o.GetKind()))
		case namespaced && o.GetNamespace() == "":
			problems = append(problems, problem.Field("spec.template", "%s needs a namespace; give one in the template's spec.outside, or remove that entry", capi.LinkTo(o)))
		default:
			served = append(served, o)
		}
	}
	for _, version := range versions {
		fix := "install the provider, as with clusterctl init"
		kind := object.Ref{APIVersion: version, Kind: absent[version][0]}.GroupVersionKind()
		if other, err := w.admin.Mapper().RESTMapping(kind.GroupKind()); err == nil {
			fix = fmt.Sprintf("it has %s, so use a template for that version, or upgrade the provider", other.GroupVersionKind.Version)
		}
		problems = append(problems, problem.Field("spec.template", "the admin cluster does not serve %s in %s; %s", strings.Join(absent[version], ", "), version, fix))
	}
	return served, errors.Join(problems...)
}

func (w *Work) ownerOf(o capi.Object) object.Owner {
	owner := w.owner
	owner.Share = w.exclusive.Find(capi.LinkTo(o)) == nil
	return owner
}

// tryAll has the server check each object.
func (w *Work) tryAll(ctx context.Context, objects capi.Set) error {
	cluster := w.objects.Cluster()
	w.exclusive = append(w.objects.Where(capi.IsWorker), cluster, w.objects.Find(capi.Infrastructure(cluster)), w.objects.Find(capi.ControlPlane(cluster))).Without(nil)
	trials := make([]trial, len(objects))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, o := range objects {
		group.Go(func() error { trials[i] = w.try(ctx, o); return nil })
	}
	_ = group.Wait() // Each trial has its own error.

	var problems []error
	classChanges := false
	for i, t := range trials {
		// The server judges a topology by the ClusterClass as it is now, which comes earlier in the list.
		classChanges = classChanges || capi.Is(t.object, capi.ClusterClass) && t.change.Action == object.Update
		if classChanges && capi.Is(t.object, capi.Cluster) && object.IsRefusal(t.err) {
			t.change, t.err = object.Change{Ref: w.desired.Cluster, Action: object.Unchecked, Note: "it depends on the change to its ClusterClass"}, nil
		}
		if len(t.held) > 0 {
			w.plan.Warnings = append(w.plan.Warnings, fmt.Sprintf("%s keeps its old %s: a changed Secret replaces no machines by itself; give the variable MACHINE_REVISION a new value to replace them",
				capi.LinkTo(t.object), strings.Join(t.held, ", ")))
		}
		w.objects[slices.Index(w.objects, objects[i])], w.changes[t.object] = t.object, t.change
		problems = append(problems, w.withPatch(t.err))
	}
	return errors.Join(problems...)
}

type trial struct {
	object capi.Object
	change object.Change
	held   []string
	err    error
}

func (w *Work) try(ctx context.Context, o capi.Object) trial {
	t := trial{object: o}
	if render.MakesMachines(o) {
		live, err := find(ctx, w.admin, object.RefOf(o))
		if t.err = err; err != nil {
			return t
		}
		// Another cluster's object holds another cluster's secrets.
		if live != nil && object.OwnedBy(live, w.owner.ID) {
			t.object, t.held = render.KeepSecretFields(o, live)
		}
	}
	if t.err = w.checkAdoption(ctx, o); t.err == nil {
		t.change, t.err = w.admin.Diff(ctx, t.object, w.ownerOf(o))
	}
	return t
}

// adoptableAnnotation, on an object outside a record's namespace, names the namespace whose records may adopt it.
const adoptableAnnotation = "slipway.dev/adoptable-from"

// checkAdoption keeps Adopt within the record's namespace. A team gives that consent and chooses the names, so it could
// otherwise overwrite, and then delete, an administrator's cloud identity or Secret.
func (w *Work) checkAdoption(ctx context.Context, o capi.Object) error {
	home := w.desired.Cluster.Namespace
	if !w.owner.Adopt || o.GetNamespace() == home {
		return nil
	}
	owner := w.ownerOf(o)
	owner.Adopt = false
	_, err := w.admin.Diff(ctx, o, owner)
	if foreign, ok := errors.AsType[*object.ForeignError](err); !ok || foreign.Owned {
		if problem.Is(err) {
			return nil // The trial itself reports it, with the Secret's fields kept.
		}
		return err
	}
	live, err := find(ctx, w.admin, object.RefOf(o))
	if live == nil || live.GetAnnotations()[adoptableAnnotation] == home {
		return err
	}
	return problem.New("%s exists outside the record's namespace, where Adopt does not reach; an administrator can allow it with the annotation %s=%s", object.RefOf(o), adoptableAnnotation, home)
}

// withPatch adds, to the refusal of another cluster's object, the patch that would give this cluster its own.
func (w *Work) withPatch(err error) error {
	foreign, ok := errors.AsType[*object.ForeignError](err)
	if !ok || !foreign.Owned || strings.HasPrefix(foreign.Ref.Name, w.desired.Cluster.Name) {
		return err
	}
	name := foreign.Ref.Name
	if capi.IsTemplate(foreign.Ref.GroupVersionKind().GroupKind()) {
		name = render.WithoutDigest(name)
	}
	return fmt.Errorf(`%w, with this in the template's spec.patches: {target: {kind: %s, name: %s}, rename: "${CLUSTER_NAME}-%s"}`, err, foreign.Ref.Kind, name, name)
}

// find is Get with nil for an absent object.
func find(ctx context.Context, admin *object.Client, ref object.Ref) (capi.Object, error) {
	o, err := admin.Get(ctx, ref)
	if object.IsAbsent(err) {
		return nil, nil
	}
	return o, err
}
