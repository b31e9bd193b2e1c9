package server

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// link is what exists under one cluster's ID.
type link struct {
	// cluster is nil if Rancher has no such cluster, and record is nil if that cluster has no record.
	cluster *management.Cluster
	record  *v1.WorkloadCluster
	// left are the records of clusters that had the ID before.
	left []*v1.WorkloadCluster
}

// readLink finds a cluster's record by the cluster's UID. A cluster that was restored from a backup has a new one, and a
// record of v0.1.0 has none. Then the metadata decides, which Rancher deletes with a cluster and no user can write.
func (s *server) readLink(ctx context.Context, id string) (l link, err error) {
	if l.cluster, err = management.Find(ctx, s.rancher, id); err != nil {
		return l, err
	}
	if l.left, err = s.recordsWithID(ctx, id); err != nil || l.cluster == nil || len(l.left) == 0 {
		return l, err
	}
	own := slices.IndexFunc(l.left, func(r *v1.WorkloadCluster) bool {
		return r.Annotations[management.UIDAnnotation] == string(l.cluster.UID)
	})
	if own < 0 {
		m, err := management.ReadMetadata(ctx, s.rancher, id)
		if err != nil {
			return l, err
		}
		if own = slices.IndexFunc(l.left, func(r *v1.WorkloadCluster) bool { return r.Namespace == m.Namespace && r.Name == m.Name }); own < 0 {
			return l, nil
		}
		patch := map[string]any{"metadata": map[string]any{"annotations": annotationsFor(l.cluster)}}
		if _, err := s.admin.Merge(ctx, refOf(l.left[own]), patch); err != nil {
			return l, err
		}
	}
	l.record = l.left[own]
	l.left = slices.Delete(l.left, own, own+1)
	return l, nil
}

// annotationsFor returns the annotations that make a record a cluster's.
func annotationsFor(cluster *management.Cluster) map[string]string {
	return map[string]string{v1.RancherAnnotation: cluster.Name, management.UIDAnnotation: string(cluster.UID)}
}

// recordsWithID reads the records that the informers know under an ID. If they know none, it lists, since they can be behind.
func (s *server) recordsWithID(ctx context.Context, id string) (found []*v1.WorkloadCluster, err error) {
	for _, informer := range s.records {
		known, _ := informer.GetIndexer().ByIndex(byClusterID, id) // It fails only for an unknown index.
		for _, item := range known {
			record, err := s.driver.Get(ctx, keyOf(item.(metav1.Object)))
			if object.IgnoreAbsent(err) != nil {
				return nil, err
			}
			if err == nil && record.Annotations[v1.RancherAnnotation] == id {
				found = append(found, record)
			}
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	for _, namespace := range s.Namespaces {
		records, err := s.driver.List(ctx, namespace, "")
		if err != nil {
			return nil, err
		}
		for i := range records {
			if records[i].Annotations[v1.RancherAnnotation] == id {
				found = append(found, &records[i])
			}
		}
	}
	return found, nil
}

func keyOf(record metav1.Object) driver.Key {
	return driver.Key{Namespace: record.GetNamespace(), Name: record.GetName()}
}

func refOf(record *v1.WorkloadCluster) object.Ref {
	return object.NewRef(gvr.WorkloadCluster, record.Namespace, record.Name)
}
