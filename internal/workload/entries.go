package workload

import (
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/equality"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/object"
)

// stepEntries compares the inventory's steps with the bundle's. Its methods are pure.
type stepEntries struct {
	// stored are the entries that the run found, and wanted has one for each step of the bundle.
	stored, wanted []stepEntry
	// holds gives the message for each step that is on hold.
	holds map[string]string
}

// newStepEntries applies the record's holds. A hold follows its release or objects into a step of another name.
func newStepEntries(stored, wanted []stepEntry, holds []v1.Hold) stepEntries {
	e := stepEntries{stored: stored, wanted: wanted, holds: map[string]string{}}
	for _, hold := range holds {
		message := "on hold"
		if hold.Reason != "" {
			message += ": " + hold.Reason
		}
		for _, name := range append(e.successors(hold.Step), hold.Step) {
			e.holds[name] = message
		}
	}
	return e
}

func (e stepEntries) held(step string) bool { return e.holds[step] != "" }

// successors names the wanted steps that have a release or an object of the given stored step.
func (e stepEntries) successors(step string) (names []string) {
	old := findStep(e.stored, step)
	for _, entry := range e.wanted {
		if old != nil && entry.overlaps(*old) {
			names = append(names, entry.Name)
		}
	}
	return names
}

// merge returns entries that cover both the listed steps and the wanted ones. A held step makes nothing, so its entry
// stays as it is.
func (e stepEntries) merge(listed []stepEntry) []stepEntry {
	var all []stepEntry
	for _, next := range e.wanted {
		old := findStep(listed, next.Name)
		next.DriftDetection = keptDriftDetection(old, next)
		next.Public = next.Public && e.replacesOnlyPublic(listed, next)
		switch {
		case old == nil:
		case e.held(next.Name):
			next = *old
		default:
			next.DependsOn = union(next.DependsOn, old.DependsOn, equal)
			next.Releases = union(next.Releases, old.Releases, equal)
			next.Objects = union(next.Objects, old.Objects, object.Ref.Same)
		}
		all = append(all, next)
	}
	return union(all, listed, stepEntry.sameName)
}

// keptDriftDetection returns a step's stored policy, or nil if the step gains a release or an object or changes its
// policy. In those cases it is unknown what the cluster has until the run succeeds.
func keptDriftDetection(old *stepEntry, next stepEntry) *helmv2.DriftDetection {
	if old == nil || !slices.Equal(old.Releases, next.Releases) ||
		!equality.Semantic.DeepEqual(old.DriftDetection, next.DriftDetection) ||
		slices.ContainsFunc(next.Objects, func(ref object.Ref) bool { return !old.hasObject(ref) }) {
		return nil
	}
	return old.DriftDetection
}

// replacesOnlyPublic reports whether no secret went into any listed step that next may replace: one with its name, one
// with its release or objects, or one that the bundle has dropped.
func (e stepEntries) replacesOnlyPublic(listed []stepEntry, next stepEntry) bool {
	return !slices.ContainsFunc(listed, func(old stepEntry) bool {
		return !old.Public && (old.Name == next.Name || next.overlaps(old) || findStep(e.wanted, old.Name) == nil)
	})
}

// sensitive reports whether a secret went into a wanted step, or into what it replaces.
func (e stepEntries) sensitive(step string) bool {
	entry := *findStep(e.wanted, step)
	return !entry.Public || !e.replacesOnlyPublic(e.stored, entry)
}

// afterPrune returns the entries that remain once the run has pruned: the wanted ones, and as they are listed, the held
// steps and the dropped steps that those depend on.
func (e stepEntries) afterPrune(listed []stepEntry) []stepEntry {
	kept := map[string]bool{}
	var keep func(name string)
	keep = func(name string) {
		entry := findStep(listed, name)
		if entry == nil || kept[name] {
			return
		}
		kept[name] = true
		for _, needed := range entry.DependsOn {
			if findStep(e.wanted, needed) == nil {
				keep(needed)
			}
		}
	}
	for name := range e.holds {
		keep(name)
	}
	remaining := slices.Clone(e.wanted)
	for _, old := range listed {
		switch entry := findStep(remaining, old.Name); {
		case entry == nil && kept[old.Name]:
			remaining = append(remaining, old)
		case kept[old.Name]:
			*entry = old
		case entry != nil:
			entry.JobDone = old.JobDone // The Job may have completed in this run.
		}
	}
	return remaining
}

// renamedReleases lists the stored releases that now belong to a step of another name, apart from the held ones.
func (e stepEntries) renamedReleases() (refs []release.Ref) {
	wanted := combine(e.wanted)
	for _, entry := range e.stored {
		for _, old := range entry.Releases {
			if !e.held(entry.Name) && !slices.Contains(wanted.Releases, old) && wanted.hasRelease(old) {
				refs = append(refs, old)
			}
		}
	}
	return refs
}

// combine returns one entry with the releases and objects of all.
func combine(entries []stepEntry) (all stepEntry) {
	for _, entry := range entries {
		all.Releases = append(all.Releases, entry.Releases...)
		all.Objects = append(all.Objects, entry.Objects...)
	}
	return all
}

// union returns first, followed by what only second has.
func union[T any](first, second []T, same func(a, b T) bool) []T {
	all := slices.Clone(first)
	for _, item := range second {
		if !slices.ContainsFunc(first, func(other T) bool { return same(item, other) }) {
			all = append(all, item)
		}
	}
	return all
}

func equal[T comparable](a, b T) bool { return a == b }
