package server

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/adminaccount"
	"slipway.dev/slipway/pkg/object"
)

// serveRemove deletes the record of a cluster that is being deleted in Rancher. The operator then destroys the machines.
// It answers 202 while the record exists, and 204 when nothing is left to wait for.
func (s *server) serveRemove(w http.ResponseWriter, r *http.Request, id string) error {
	ctx := r.Context()
	l, err := s.readLink(ctx, id)
	status := http.StatusAccepted
	switch {
	case err != nil:
	case l.cluster == nil || l.cluster.DeletionTimestamp == nil:
		http.Error(w, "Rancher is not deleting a cluster with that ID", http.StatusConflict)
		return nil
	case l.record == nil:
		status = http.StatusNoContent
	case l.record.DeletionTimestamp != nil:
	case l.record.Spec.DeletionPolicy == v1.DeletionProtect:
		s.Logger.Warn("the record is protected, so its machines stay", "cluster", keyOf(l.record).String())
		status, err = http.StatusNoContent, s.revokeAccess(ctx, l.record)
	default:
		err = s.admin.Do(ctx, refOf(l.record), func(ctx context.Context, records dynamic.ResourceInterface) error {
			// The precondition ensures that nobody has changed the deletion policy since.
			return records.Delete(ctx, l.record.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &l.record.ResourceVersion}})
		})
		err = object.IgnoreAbsent(err)
	}
	if err == nil {
		w.WriteHeader(status)
	}
	return err
}

// revokeAccess deletes Rancher's service account from a cluster that is removed from Rancher but keeps running.
func (s *server) revokeAccess(ctx context.Context, record *v1.WorkloadCluster) error {
	workload, err := s.connectWorkload(ctx, record)
	if err != nil {
		return err
	}
	defer workload.Close()
	return adminaccount.Rancher.Revoke(ctx, workload, ownerOf(record))
}
