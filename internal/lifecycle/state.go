package lifecycle

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/inventory"
	"slipway.dev/slipway/internal/machines"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/internal/registration"
)

// state is what the admin cluster remembers of a record. It lives in Slipway's namespace, where the record's authors
// cannot forge it and where it outlasts their namespace.
type state struct {
	ID     string `json:"id"`
	Record string `json:"record"`

	Machines      machines.State       `json:"machines,omitzero"`
	Registrations []registration.Entry `json:"registrations,omitempty"`
	// Visited says that the cluster has its own inventory, so a missing one is a loss and not a new cluster.
	Visited bool `json:"visited,omitempty"`
	// CleanedUp says that removal has done what it could inside the cluster.
	CleanedUp bool `json:"cleanedUp,omitempty"`

	// Target is what the latest run set out for, Running what was last seen ready, and Previous what ran before that.
	Target   v1.Versions `json:"target,omitzero"`
	Running  v1.Versions `json:"running,omitzero"`
	Previous v1.Versions `json:"previous,omitzero"`
}

// Annotations feed the admission policy that keeps templates and platforms in use from being deleted.
func (s state) Annotations() map[string]string {
	var uses []string
	for _, versions := range []v1.Versions{s.Target, s.Running, s.Previous} {
		if versions.Template != nil {
			uses = append(uses, v1.ClusterTemplateKind+"/"+versions.Template.ObjectName())
		}
		if versions.Platform != nil {
			uses = append(uses, v1.PlatformKind+"/"+versions.Platform.ObjectName())
		}
	}
	slices.Sort(uses)
	return map[string]string{"slipway.dev/record": s.Record, "slipway.dev/uses": strings.Join(slices.Compact(uses), ",")}
}

// advance makes to the running version, and keeps the one that it replaces for a rollback.
func advance(running, previous **v1.VersionedRef, to *v1.VersionedRef) {
	if !sameVersion(*running, to) {
		*previous, *running = *running, to
	}
}

func sameVersion(a, b *v1.VersionedRef) bool { return a == b || (a != nil && b != nil && *a == *b) }

// stateName names a record's state and its Lease. Neither part of a key can hold a dot, so no two records share it.
func stateName(key types.NamespacedName) string { return "cluster." + key.Namespace + "." + key.Name }

// openState reads the record's state and settles its ID.
func (r *run) openState(ctx context.Context) (err error) {
	name := stateName(keyOf(r.record))
	if r.store, err = inventory.Open[state](ctx, r.admin, name); err != nil {
		return err
	}
	stored, marked := r.store.Get().ID, r.record.Annotations[v1.IDAnnotation]
	switch {
	case stored == "" && marked == "":
		r.id = rand.String(16)
	case stored == "":
		return problem.New("the record has been applied before, but its state, ConfigMap %s/%s, is missing; restore it from a backup. "+
			"If this record is a copy of another, remove its annotation %s", v1.SystemNamespace, name, v1.IDAnnotation)
	case marked != "" && marked != stored:
		return problem.New("the record's ID is %s, but its state, ConfigMap %s/%s, has ID %s; restore both from the same backup",
			marked, v1.SystemNamespace, name, stored)
	default:
		r.id = stored
	}
	return nil
}

// claim makes the first writes of a run. In this order, a kill between any two leaves no state without a finalizer
// to remove it, and no ID without its state.
func (r *run) claim(ctx context.Context) error {
	err := r.editMetadata(ctx, func(m *metav1.ObjectMeta) {
		if !slices.Contains(m.Finalizers, v1.Finalizer) {
			m.Finalizers = append(m.Finalizers, v1.Finalizer)
		}
	})
	if err != nil {
		return err
	}
	err = r.store.Update(ctx, func(s *state) {
		s.ID, s.Record, s.Target = r.id, keyOf(r.record).String(), r.record.Spec.Written()
	})
	if err != nil {
		return err
	}
	return r.editMetadata(ctx, func(m *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(m, v1.IDAnnotation, r.id) })
}

// unclaim undoes claim, in reverse order, but for the finalizer.
func (r *run) unclaim(ctx context.Context) error {
	if err := r.editMetadata(ctx, func(m *metav1.ObjectMeta) { delete(m.Annotations, v1.IDAnnotation) }); err != nil {
		return err
	}
	if err := r.store.Delete(ctx); err != nil {
		return err
	}
	r.unclaimed = true
	return nil
}

// dropFinalizer lets an unclaimed record go. It comes after the Lease is released: once the record is gone, nobody
// would clear a Lease that a kill left behind.
func (e *Engine) dropFinalizer(ctx context.Context, record *v1.WorkloadCluster) error {
	unleased := &run{record: record, admin: e.Admin}
	return unleased.editMetadata(ctx, func(m *metav1.ObjectMeta) {
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(f string) bool { return f == v1.Finalizer })
	})
}
