package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/internal/entry/rancher/options"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// reconcile stores a cluster's options in its record, and reports the outcome on both. It deletes nothing: only Rancher's own
// call does, so that removing Rancher and its objects destroys no cluster.
func (s *server) reconcile(ctx context.Context, id string) (err error) {
	defer problem.Recover(&err)
	l, err := s.readLink(ctx, id)
	if err != nil {
		return err
	}
	for _, record := range l.left {
		if err := s.setSynced(ctx, record, clusterGone(record)); err != nil {
			return err
		}
	}
	if l.cluster == nil {
		return nil
	}
	var failure error
	if l.cluster.DeletionTimestamp == nil {
		storing, cancel := context.WithTimeout(ctx, reconcileTimeout)
		defer cancel()
		l.record, failure = s.store(storing, l.cluster, l.record)
	}
	if apierrors.IsConflict(failure) || ctx.Err() != nil {
		return failure
	}
	if l.record != nil {
		err = s.setSynced(ctx, l.record, notApplied(failure))
	}
	return errors.Join(failure, err, s.setReconciled(ctx, id, describe(l, failure)))
}

// store creates or updates a cluster's record. It returns the record as it is afterwards, also with an error.
func (s *server) store(ctx context.Context, cluster *management.Cluster, stored *v1.WorkloadCluster) (*v1.WorkloadCluster, error) {
	if stored != nil && stored.DeletionTimestamp != nil {
		return stored, nil
	}
	request, err := options.Read(cluster.Spec.Config)
	switch {
	case err != nil:
		return stored, err
	case stored == nil:
		return s.create(ctx, cluster, request)
	case request.IsStoredIn(stored):
		return stored, s.noteRecord(ctx, cluster, stored)
	}
	record, err := request.ApplyTo(stored)
	if err != nil {
		return stored, err
	}
	if err := s.prepare(ctx, cluster, record, stored); err != nil {
		return stored, err
	}
	updated, err := s.driver.Update(ctx, record, driver.RunOptions{StoreOnly: true})
	return cmp.Or(updated, stored), err
}

// create returns nil until Rancher has stored the driver's metadata, without which it would not call for the cluster's deletion.
func (s *server) create(ctx context.Context, cluster *management.Cluster, request *options.Request) (*v1.WorkloadCluster, error) {
	m, err := management.ReadMetadata(ctx, s.rancher, cluster.Name)
	switch {
	case err != nil:
		return nil, err
	case m.ClusterID == "":
		return nil, nil
	case m.Name != "" || cluster.Annotations[management.RecordAnnotation] != "":
		return nil, fmt.Errorf("this cluster's record is gone from the namespaces %s; restore it from a backup, or delete this cluster in Rancher",
			strings.Join(s.Namespaces, ", "))
	}
	name := cluster.Spec.DisplayName
	if len(validation.IsDNS1123Label(name)) > 0 {
		name = cluster.Name
	}
	record := request.NewRecord(cmp.Or(request.Namespace, s.Namespaces[0]), cmp.Or(request.Name, name))
	if !slices.Contains(s.Namespaces, record.Namespace) {
		return nil, problem.Field(options.Namespace, `%q is not open to Rancher; use %s, or ask an administrator to add it with "slipway rancher install"`,
			record.Namespace, strings.Join(s.Namespaces, " or "))
	}
	if err := s.prepare(ctx, cluster, record, &v1.WorkloadCluster{}); err != nil {
		return nil, err
	}
	created, err := s.driver.Create(ctx, record, driver.RunOptions{StoreOnly: true})
	switch {
	case apierrors.IsAlreadyExists(err):
		return nil, problem.Field(options.RecordName, "the record %s belongs to another cluster; choose another name, or wait if that one is being deleted", keyOf(record))
	case err != nil:
		return nil, err
	}
	return created, s.noteRecord(ctx, cluster, created)
}

// prepare links a record to its cluster and checks its Secrets. It also tells Rancher that the engine's checks begin, which
// can be slow, unless Rancher shows a failure, which would then come and go with each retry.
func (s *server) prepare(ctx context.Context, cluster *management.Cluster, record, stored *v1.WorkloadCluster) error {
	maps.Copy(record.Annotations, annotationsFor(cluster))
	if err := checkSecrets(ctx, s.admin, record, stored); err != nil || cluster.Condition(management.ConditionReconciled).Status == metav1.ConditionFalse {
		return err
	}
	return s.setReconciled(ctx, cluster.Name, inProgress("Checking the cluster's options"))
}

// noteRecord marks a cluster as one that has had a record, so that it gets no second one after an administrator deletes that.
func (s *server) noteRecord(ctx context.Context, cluster *management.Cluster, record *v1.WorkloadCluster) error {
	name := keyOf(record).String()
	if cluster.Annotations[management.RecordAnnotation] == name {
		return nil
	}
	patch := map[string]any{"metadata": map[string]any{"uid": cluster.UID, "annotations": map[string]string{management.RecordAnnotation: name}}}
	_, err := s.rancher.Merge(ctx, management.Ref(cluster.Name), patch)
	return object.IgnoreAbsent(err)
}
