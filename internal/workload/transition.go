package workload

import (
	"cmp"
	"context"
	"errors"

	"github.com/Masterminds/semver/v3"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/migration"
)

const (
	versionField = "spec.platform.version"
	adoptedField = "spec.platform.adoptedVersion"
)

// transition is the change of platform version and delivery that a run makes.
type transition struct {
	// delivery is the one that the cluster has once the run succeeds.
	delivery v1.Delivery
	// history is what Begin stores. It is nil when the record has no platform.
	history *platformHistory
	// changesVersion says that the target is not the version that last completed.
	changesVersion bool
	// keepCRDs says that a later version may have installed the cluster's CRDs.
	keepCRDs bool
}

// firstInstall reports whether the record has a platform that has never completed on the cluster.
func (t transition) firstInstall() bool { return t.history != nil && t.history.Running == "" }

// newTransition checks that the cluster may move from its stored history to the record's platform.
func newTransition(ctx context.Context, stored inventory, in Input) (transition, error) {
	t := transition{delivery: ChooseDelivery(in.Record, cmp.Or(stored.Delivery, in.Delivery), in.Platform)}
	if in.Platform == nil {
		return t, nil
	}
	var problems []error
	target := in.Platform.Ref()
	history := platformHistory{Name: target.Name}
	// Until an install has completed, the record may still change to another platform.
	if old := stored.Platform; old != nil && (old.Name == target.Name || old.Running != "") {
		history = *old
	}
	if stated := in.Record.Spec.Platform.AdoptedVersion; history.Running == "" && stated != "" && stated != history.Adopted {
		history.Adopted, history.Lowest = stated, stated
		problems = append(problems, checkAdopted(in, target))
	}
	// An install that never completed counts too, since all but one of its steps may have been serving for months.
	if from := cmp.Or(history.Running, history.Lowest); from != "" {
		problems = append(problems, in.Platform.CheckUpgrade(v1.VersionedRef{Name: history.Name, Version: from}))
	}
	if history.Name == target.Name && lower(target.Version, history.Running) {
		consent.Used(ctx, v1.AllowDowngrade, "go back from %s to %s", history.Running, target.Version)
		if !mayDowngrade(in) {
			problems = append(problems, problem.Field(versionField,
				"%s is lower than %s, which the cluster runs; add Downgrade to spec.allow to go back", target.Version, history.Running))
		}
	}
	if history.Lowest == "" || lower(target.Version, history.Lowest) {
		history.Lowest = target.Version
	}
	t.keepCRDs = lower(target.Version, history.Highest)
	if !t.keepCRDs {
		history.Highest = target.Version
	}
	t.history, t.changesVersion = &history, history.Running != target.Version
	return t, errors.Join(problems...)
}

func mayDowngrade(in Input) bool { return in.Downgrade || in.Record.Spec.Allows(v1.AllowDowngrade) }

func checkAdopted(in Input, target v1.VersionedRef) error {
	switch stated := in.Record.Spec.Platform.AdoptedVersion; {
	case !in.Record.Spec.Allows(v1.AllowAdopt):
		return problem.Field(adoptedField, "is only for a cluster that is being adopted; add Adopt to spec.allow, or remove it")
	case lower(target.Version, stated):
		return problem.Field(adoptedField, "%s is later than the platform's version, %s; adopt the cluster at its own version first",
			stated, target.Version)
	}
	return nil
}

// CanRollBack names each migration of from that forbids going back to the other platform version.
func CanRollBack(from, to *platform.Platform) error {
	if from == nil || to == nil {
		return nil
	}
	return migration.CheckDowngrade(from.Migrations(), to.Ref())
}

// lower reports whether both are versions, and a comes before b.
func lower(a, b string) bool {
	first, errA := semver.NewVersion(a)
	second, errB := semver.NewVersion(b)
	return errA == nil && errB == nil && first.LessThan(second)
}
