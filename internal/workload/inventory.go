package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/equality"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/pullsecret"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// InventoryName is the ConfigMap, in Slipway's namespace of a workload cluster, that lists what Slipway made there.
const InventoryName = "slipway-inventory"

// inventory is the stored content of InventoryName. It holds names and digests, and never an object's content.
type inventory struct {
	// Owner marks every object that Slipway made here. It is the ID of the first holder, and never changes.
	Owner string `json:"owner"`
	// Holder is the ID of the record that manages the cluster, and Record its namespace and name.
	Holder string `json:"holder"`
	Record string `json:"record"`

	// Delivery is Flux for as long as the cluster may have a HelmRelease of Slipway's.
	Delivery v1.Delivery      `json:"delivery,omitempty"`
	Platform *platformHistory `json:"platform,omitempty"`

	Steps       []stepEntry       `json:"steps,omitempty"`
	Secrets     []secretEntry     `json:"secrets,omitempty"`
	PullSecrets []pullsecret.Copy `json:"pullSecrets,omitempty"`
}

// platformHistory says which versions of the platform the cluster has had.
type platformHistory struct {
	Name string `json:"name"`
	// Running is the version that last completed. It is empty until the first install has.
	Running string `json:"running,omitempty"`
	// Adopted is the version that the cluster ran before Slipway adopted it.
	Adopted string `json:"adopted,omitempty"`
	// Lowest and Highest span the versions that any run has begun to apply.
	Lowest  string `json:"lowest"`
	Highest string `json:"highest"`
	// Logged says that the log of migrations has been written.
	Logged bool `json:"logged,omitempty"`
}

// stepEntry holds enough to remove a step without rendering it. From Begin until the run has pruned, an entry covers
// both what the step had and what it will have.
type stepEntry struct {
	Name        string        `json:"name"`
	DependsOn   []string      `json:"dependsOn,omitempty"`
	RemoveFirst bool          `json:"removeFirst,omitempty"`
	Releases    []release.Ref `json:"releases,omitempty"`
	// Chart names the release's chart, and HighestChart the highest version of it that a run has applied or adopted.
	Chart        string `json:"chart,omitempty"`
	HighestChart string `json:"highestChart,omitempty"`
	// Objects are in the order that they are applied in.
	Objects []object.Ref `json:"objects,omitempty"`
	// TimeoutSeconds is the step's timeout, where that is longer than the default. It bounds the removal too.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`
	// DriftDetection is the policy for CorrectDrift. It is nil from the start of a run that changes what the step
	// lists, or that has migrations, until a run succeeds.
	DriftDetection *helmv2.DriftDetection `json:"driftDetection,omitempty"`
	// Public says that no secret went into the step's live objects. Without it, plans mask their old values.
	Public bool `json:"public,omitempty"`
	// JobDone is the digest of the step's Job, once that has completed.
	JobDone string `json:"jobDone,omitempty"`
}

// secretEntry is a generated secret.
type secretEntry struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Made says that the Secret was stored, so that other things may depend on its content.
	Made bool `json:"made,omitempty"`
}

// checkHolder refuses a cluster that another record manages, or whose inventory is lost, unless the record adopts it.
func checkHolder(ctx context.Context, stored inventory, found bool, in Input) error {
	spec := &in.Record.Spec
	foreign, lost, adopt := found && stored.Holder != in.ID, !found && in.InventoryWritten, spec.Allows(v1.AllowAdopt)
	if foreign || lost {
		consent.Used(ctx, v1.AllowAdopt, "take the cluster over")
	}
	switch {
	case foreign && !adopt:
		return managedElsewhere(stored)
	// Adopt alone is not enough, since it may have been left in the record. adoptedVersion says that no migration is due.
	case lost && (!adopt || spec.Platform != nil && spec.Platform.AdoptedVersion != spec.Platform.Version):
		return problem.New("ConfigMap %s/%s is missing from the cluster, though Slipway wrote it; restore it from a backup or, "+
			"to list the cluster afresh, add Adopt to spec.allow and set both %s and %s to the version that it runs",
			v1.SystemNamespace, InventoryName, versionField, adoptedField)
	}
	return nil
}

func managedElsewhere(stored inventory) error {
	return problem.New("the cluster is managed by another record, %s with ID %s; "+
		"if that one is gone, add Adopt to spec.allow to take over from it", stored.Record, stored.Holder)
}

// updateInventory changes the inventory, unless another record has become its holder since Prepare. Each record has a
// Lease of its own, so only this check keeps apart two records that name one cluster.
func updateInventory(ctx context.Context, s *scope, change func(*inventory)) error {
	var lost error
	err := s.store.Update(ctx, func(inv *inventory) {
		lost = nil
		if inv.Holder != s.stored.Holder && inv.Holder != s.in.ID {
			lost = managedElsewhere(*inv)
			return
		}
		change(inv)
	})
	return errors.Join(lost, err)
}

// readInventory returns the inventory, and a delivery that can hold, repair and remove its releases but install none.
func readInventory(ctx context.Context, client *object.Client, deleteVolumes bool) (inventory, delivery, error) {
	store, err := statestore.Open[inventory](ctx, client, InventoryName)
	if err != nil {
		return inventory{}, nil, err
	}
	stored := store.Get()
	s := &scope{client: client, stored: stored, transition: transition{delivery: stored.Delivery}}
	d, err := newDelivery(ctx, s, release.Options{Owner: object.Owner{ID: stored.Owner}, DeleteVolumes: deleteVolumes})
	return stored, d, err
}

func (e secretEntry) ref() object.Ref             { return object.NewRef(gvr.Secret, e.Namespace, e.Name) }
func (e secretEntry) same(other secretEntry) bool { return e.ref() == other.ref() }

func (e stepEntry) sameName(other stepEntry) bool { return e.Name == other.Name }
func (e stepEntry) empty() bool                   { return len(e.Releases)+len(e.Objects) == 0 }
func (e stepEntry) hasObject(ref object.Ref) bool { return slices.ContainsFunc(e.Objects, ref.Same) }

// hasRelease ignores the step's name in ref, since a release may move from one step to another.
func (e stepEntry) hasRelease(ref release.Ref) bool {
	return slices.ContainsFunc(e.Releases, func(r release.Ref) bool {
		return r.Namespace == ref.Namespace && r.ReleaseName == ref.ReleaseName
	})
}

// overlaps reports whether both entries have a release or an object in common.
func (e stepEntry) overlaps(other stepEntry) bool {
	return slices.ContainsFunc(e.Releases, other.hasRelease) || slices.ContainsFunc(e.Objects, other.hasObject)
}

func findStep(entries []stepEntry, name string) *stepEntry {
	if i := slices.IndexFunc(entries, func(e stepEntry) bool { return e.Name == name }); i >= 0 {
		return &entries[i]
	}
	return nil
}

// publicWords returns the words that may appear in the errors and diffs of a task with secret input.
func publicWords(stored inventory, in Input) *redact.Words {
	if in.Platform == nil {
		return storedWords(stored)
	}
	public := platform.Input{Selection: *in.Record.Spec.Platform, SharedValues: in.Record.Spec.SharedValues(), Cluster: in.Cluster}
	return in.Platform.Words(public).With(stored.publicNames)
}

func storedWords(stored inventory) *redact.Words { return redact.NewWords().With(stored.publicNames) }

// publicNames lists the steps and their releases. It leaves out the names of objects, which may derive from a secret.
func (inv inventory) publicNames() []string {
	names := []string{v1.SystemNamespace, flux.Namespace}
	for _, entry := range inv.Steps {
		names = append(names, entry.Name, entry.Chart, fmt.Sprint(entry.Releases))
	}
	return names
}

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

// afterPrune returns the entries that remain once the run has pruned. Those are the wanted ones, except that the held
// steps, and the dropped steps that they depend on, keep their listed entries.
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
