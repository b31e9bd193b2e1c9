package machines

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"slipway.dev/slipway/internal/machines/capi"
	"slipway.dev/slipway/internal/machines/progress"
	"slipway.dev/slipway/internal/problem"
)

// checkIdentity refuses what would build a second cluster in the place of the record's, or pull its foundations away.
func checkIdentity(desired *Desired, live capi.Object, state State) error {
	const fix = "keep the template and variables that made it, or make a new cluster and move the work there"
	switch {
	case state.Created && state.Cluster != nil && !state.Cluster.Same(desired.Cluster):
		return problem.Field("spec.template", "this would drop %s for one named %s; %s", state.Cluster, desired.Cluster.Name, fix)
	case live == nil && state.Created:
		return problem.New("%s once existed and is gone, and Slipway will not build another in its place; restore it, or delete the record and make it again", desired.Cluster)
	case live == nil:
		return nil
	case live.GetDeletionTimestamp() != nil:
		return problem.New("%s is being deleted; when it has gone, delete the record and make it again", desired.Cluster)
	}
	wanted := capi.Set(desired.Objects).Cluster()
	if capi.HasTopology(wanted) != capi.HasTopology(live) {
		return problem.Field("spec.template", "%s cannot change between a ClusterClass and plain objects, which would drop its control plane and infrastructure; %s", desired.Cluster, fix)
	}
	if capi.HasTopology(wanted) {
		return nil // Cluster API itself refuses a class with other kinds.
	}
	var problems []error
	for _, part := range []func(capi.Object) capi.Link{capi.Infrastructure, capi.ControlPlane} {
		if now := part(live); now.Name != "" && now != part(wanted) {
			problems = append(problems, problem.Field("spec.template", "this would drop the cluster's %s; %s", now, fix))
		}
	}
	return errors.Join(problems...)
}

// checkUpgrade allows a control plane one minor version up, and only when nothing else in the cluster is behind it.
func checkUpgrade(wanted string, live progress.Snapshot) error {
	asked := cmp.Or(capi.Text(live.Cluster, "spec.topology.version"), capi.Text(live.ControlPlane, "spec.version"))
	to, errTo := version.ParseGeneric(wanted)
	from, errFrom := version.ParseGeneric(asked)
	if errTo != nil || errFrom != nil {
		return nil //nolint:nilerr // There is no version yet, or the provider chooses it.
	}
	running := capi.RunningVersion(live.ControlPlane)
	if order, _ := capi.Compare(wanted, asked); order < 0 {
		// A patch release that never came up can be taken back.
		if back, ok := capi.Compare(wanted, running); to.Minor() == from.Minor() && (back >= 0 || !ok) {
			return nil
		}
		return problem.Field("spec.kubernetesVersion", "%s is below the cluster's %s, and Kubernetes cannot be downgraded; set %s or later", wanted, asked, asked)
	}
	if to.Major() != from.Major() {
		return problem.Field("spec.kubernetesVersion", "%s is another major version than the cluster's %s; raise one minor version at a time", wanted, asked)
	}
	if to.Minor() > from.Minor()+1 {
		var path []string
		for minor := from.Minor() + 1; minor < to.Minor() && len(path) < 10; minor++ {
			path = append(path, fmt.Sprintf("v%d.%d", to.Major(), minor))
		}
		return problem.Field("spec.kubernetesVersion", "%s is %d minor versions above the cluster's %s; go one at a time: %s, then %s",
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
		if at := cmp.Or(capi.Text(o, "spec.template.spec.version"), capi.Text(o, "spec.version")); behind(at) {
			return problem.Field("spec.kubernetesVersion", "%s is still at %s; finish the upgrade to %s before going on to %s", capi.LinkTo(o), at, asked, wanted)
		}
	}
	if behind(running) {
		return problem.Field("spec.kubernetesVersion", "the control plane is still at %s; finish the upgrade to %s before going on to %s", running, asked, wanted)
	}
	return nil
}
