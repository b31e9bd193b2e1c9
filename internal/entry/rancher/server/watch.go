package server

import (
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/pkg/object"
)

const (
	// byClusterID indexes records by the ID of their cluster in Rancher.
	byClusterID = "clusterID"
	// progressDelay gathers a record's changes, because each write to a Cluster wakes dozens of Rancher's controllers.
	progressDelay = 2 * time.Second
)

// newInformers returns informers that queue a cluster when it or its record changes. Decisions use fresh reads, not their caches.
func (s *server) newInformers() ([]cache.SharedIndexInformer, error) {
	client, err := metadata.NewForConfigAndClient(s.admin.Config(), s.admin.HTTPClient())
	if err != nil {
		return nil, err
	}
	queueRecord := func(record any) {
		for _, id := range clusterIDs(record) {
			s.queue.AddAfter(id, progressDelay)
		}
	}
	index := cache.Indexers{byClusterID: func(record any) ([]string, error) { return clusterIDs(record), nil }}
	for _, namespace := range s.Namespaces {
		records := metadatainformer.NewFilteredMetadataInformer(client, v1.GroupVersion.WithResource("workloadclusters"), namespace, 0, index, nil).Informer()
		_, err := records.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: queueRecord, UpdateFunc: func(_, record any) { queueRecord(record) }, DeleteFunc: queueRecord,
		})
		if err != nil {
			return nil, err
		}
		s.records = append(s.records, records)
	}

	clusters := dynamicinformer.NewFilteredDynamicInformer(s.rancher.Dynamic(), management.GroupVersion.WithResource("clusters"), "", 0, nil, nil).Informer()
	if err := clusters.SetTransform(trimCluster); err != nil {
		return nil, err
	}
	queueCluster := func(item any) {
		if cluster, ok := lastState(item).(*management.Cluster); ok && cluster.UsesDriver() {
			s.queue.Add(cluster.Name)
		}
	}
	_, err = clusters.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: queueCluster, DeleteFunc: queueCluster, UpdateFunc: func(before, after any) {
		if !reflect.DeepEqual(before, after) {
			queueCluster(before)
			queueCluster(after)
		}
	}})
	return append(slices.Clone(s.records), clusters), err
}

// trimCluster keeps only the fields whose change needs a reconcile. Rancher updates the rest of the status every few seconds.
func trimCluster(item any) (any, error) {
	live, ok := item.(*unstructured.Unstructured)
	if !ok {
		return item, nil
	}
	cluster := &management.Cluster{}
	err := object.Into(live, cluster)
	cluster.ObjectMeta = metav1.ObjectMeta{Name: cluster.Name, UID: cluster.UID, DeletionTimestamp: cluster.DeletionTimestamp}
	cluster.Status.Conditions = nil
	return cluster, err
}

func clusterIDs(item any) []string {
	if record, ok := lastState(item).(metav1.Object); ok && record.GetAnnotations()[v1.RancherAnnotation] != "" {
		return []string{record.GetAnnotations()[v1.RancherAnnotation]}
	}
	return nil
}

// lastState returns the object of an event, also if the informer missed its deletion.
func lastState(item any) any {
	if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
		return missed.Obj
	}
	return item
}
