package cluster

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/registration"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// state is what the admin cluster remembers of a record. It lives in Slipway's namespace, where the record's authors
// cannot forge it and where it outlasts their namespace.
type state struct {
	ID     string `json:"id"`
	Record string `json:"record"`
	// UID is the record's as last seen. It only identifies a record that lacks its ID, as after a kill or a
	// "kubectl replace"; the ID is what survives a restore.
	UID types.UID `json:"uid,omitempty"`

	Machines      capi.State           `json:"machines,omitzero"`
	Registrations []registration.Entry `json:"registrations,omitempty"`
	// InventoryWritten says that the cluster has had an inventory, so a missing one has been lost.
	InventoryWritten bool `json:"visited,omitempty"`
	// Cluster is the digest of the server and certificate authority at which the platform was last seen ready.
	Cluster string `json:"cluster,omitempty"`
	// Agent says that the latest run was to reach the cluster through an agent.
	Agent bool `json:"agent,omitempty"`
	// RemovingAgent says that a removal has done all else in the cluster, and was about to delete the agent through its tunnel.
	RemovingAgent bool `json:"removingAgent,omitempty"`
	// Delivery is the cluster's delivery, from the first run on. The cluster's inventory overrules it.
	Delivery v1.Delivery `json:"delivery,omitempty"`
	// CleanedUp is part of the stored format, but is never read, since every removal checks the cluster again.
	CleanedUp bool `json:"cleanedUp,omitempty"`

	// Target is what the latest run began to apply, Running what was last seen ready, and Previous what ran before that.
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

func (s state) registeredWith(system v1.Registration) bool {
	return slices.ContainsFunc(s.Registrations, func(e registration.Entry) bool { return e.System == system })
}

// rememberedDelivery returns the delivery that the cluster keeps when neither its record nor its inventory names one.
// A state that has a platform and no delivery is from v0.1.0, whose default was Flux.
func (s state) rememberedDelivery() v1.Delivery {
	if s.Delivery == "" && s.Target.Platform != nil {
		return v1.DeliveryFlux
	}
	return s.Delivery
}

// leftBehind reports whether the state was made for an earlier record of the same name. That record was either deleted
// without its finalizer, or has yet to be restored.
func (s state) leftBehind(record *v1.WorkloadCluster) bool {
	return s.ID != "" && record.Annotations[v1.IDAnnotation] == "" && (s.UID == "" || s.UID != record.UID)
}

// advance sets the running version, and keeps the one that it replaces for a rollback.
func advance(running, previous **v1.VersionedRef, to *v1.VersionedRef) {
	if !sameVersion(*running, to) {
		*previous, *running = *running, to
	}
}

func sameVersion(a, b *v1.VersionedRef) bool { return a == b || (a != nil && b != nil && *a == *b) }

// stateName names a record's state and its Lease. Neither part of a key can hold a dot, so no two records share it.
func stateName(key types.NamespacedName) string { return "cluster." + key.Namespace + "." + key.Name }

func stateRef(record *v1.WorkloadCluster) object.Ref {
	return object.NewRef(gvr.ConfigMap, v1.SystemNamespace, stateName(keyOf(record)))
}

// recordState is a state that is known to belong to the run's record.
type recordState struct {
	scope *scope
	store *statestore.Store[state]
	// found is the state before the run changed it.
	found state
	id    string
}

func newRecordState(s *scope, store *statestore.Store[state]) (*recordState, error) {
	found := store.Get()
	id, err := identify(s.record, found)
	if err != nil {
		return nil, err
	}
	return &recordState{scope: s, store: store, found: found, id: id}, nil
}

// identify returns the record's ID, or says why the state under its name is not its own.
func identify(record *v1.WorkloadCluster, stored state) (string, error) {
	where, marked := stateRef(record), record.Annotations[v1.IDAnnotation]
	switch {
	case stored.ID == "" && marked == "":
		return rand.String(16), nil
	case stored.ID == "":
		return "", problem.New("the record has been applied before, but its state, %s, is missing; restore it from a backup. "+
			"If this record is a copy of another, remove its annotation %s", where, v1.IDAnnotation)
	case marked != "" && marked != stored.ID:
		return "", problem.New("the record's ID is %s, but its state, %s, has ID %s; restore both from the same backup",
			marked, where, stored.ID)
	case stored.leftBehind(record) && !record.Spec.Allows(v1.AllowAdopt):
		return "", problem.New("%s is the state of an earlier record of this name, whose cluster may still run; "+
			"add Adopt to spec.allow to take that cluster over, or delete the ConfigMap if the cluster is gone", where)
	}
	return stored.ID, nil
}

// loadStateToApply reads the record's state. It refuses to adopt the state of a Cluster that is gone, because no record
// could ever delete that state, but returns it beside the error.
func loadStateToApply(ctx context.Context, s *scope) (*recordState, error) {
	store, err := s.openState(ctx)
	if err != nil {
		return nil, err
	}
	r, err := newRecordState(s, store)
	if err != nil || !r.found.leftBehind(s.record) || !r.found.Machines.Created {
		return r, err
	}
	_, err = capi.GetCluster(ctx, s.admin, s.record.Namespace, s.record.Name)
	if object.IsAbsent(err) {
		err = problem.New("%s is the state of an earlier record of this name, whose Cluster is gone; "+
			"restore the Cluster, or delete the ConfigMap to make a new one", stateRef(s.record))
	}
	return r, err
}

func (r *recordState) owner() object.Owner {
	return object.Owner{ID: r.id, Adopt: r.scope.record.Spec.Allows(v1.AllowAdopt)}
}

// expectsAPI reports whether the cluster's API should answer already.
func (r *recordState) expectsAPI() bool {
	return r.scope.record.Spec.Existing != nil || r.store.Get().InventoryWritten
}

// claim makes the first writes of a run. In this order, a kill between any two leaves no state without a finalizer
// to remove it, and no ID without its state.
func (r *recordState) claim(ctx context.Context, delivery v1.Delivery) error {
	record, stored := r.scope.record, r.scope.stored
	if r.found.leftBehind(record) {
		consent.Used(ctx, v1.AllowAdopt, "take over the cluster of an earlier record of this name")
	}
	err := stored.editMetadata(ctx, func(m *metav1.ObjectMeta) {
		if !slices.Contains(m.Finalizers, v1.Finalizer) {
			m.Finalizers = append(m.Finalizers, v1.Finalizer)
		}
	})
	if err != nil {
		return err
	}
	if r.found.Agent && !record.HasAgent() {
		if err := revokeFormerAgent(ctx, r.scope); err != nil {
			return err
		}
	}
	err = r.store.Update(ctx, func(s *state) {
		s.Agent = record.HasAgent()
		s.ID, s.UID, s.Record, s.Target, s.Delivery = r.id, record.UID, keyOf(record).String(), stored.latest().Spec.Target(), delivery
		s.CleanedUp, s.RemovingAgent = false, false // The state may come from a removal that never finished.
	})
	if err != nil {
		return err
	}
	return stored.editMetadata(ctx, func(m *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(m, v1.IDAnnotation, r.id) })
}

// unclaim deletes the history, and undoes claim in reverse order, but leaves the finalizer.
func (r *recordState) unclaim(ctx context.Context) error {
	if err := deleteHistory(ctx, r.scope); err != nil {
		return err
	}
	// Without the ID only the UID ties the state to the record, and a restore may have changed it since the last claim.
	if r.store.Found() {
		if err := r.store.Update(ctx, func(s *state) { s.UID = r.scope.record.UID }); err != nil {
			return err
		}
	}
	if err := r.scope.stored.editMetadata(ctx, func(m *metav1.ObjectMeta) { delete(m.Annotations, v1.IDAnnotation) }); err != nil {
		return err
	}
	return r.store.Delete(ctx)
}
