package channel

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/object"
)

// members holds the records of a channel, so that only those that have changed are decoded again.
type members map[Key]*v1.WorkloadCluster

// update returns the records that name a channel and are not being deleted, in the order given.
func (m *members) update(channel Key, all []*unstructured.Unstructured) (records []*v1.WorkloadCluster, _ error) {
	next := members{}
	for _, o := range all {
		if name, _, _ := unstructured.NestedString(o.Object, "spec", "channel", "name"); name != channel.Name || o.GetDeletionTimestamp() != nil {
			continue
		}
		key := Key{Namespace: o.GetNamespace(), Name: o.GetName()}
		record := (*m)[key]
		if record == nil || record.ResourceVersion != o.GetResourceVersion() {
			record = &v1.WorkloadCluster{}
			if err := object.Into(o, record); err != nil {
				return nil, err
			}
		}
		next[key] = record
		if record.ChannelKey() == channel {
			records = append(records, record)
		}
	}
	*m = next
	return records, nil
}

// find returns the object with a key, or nil.
func find[T any](all []*unstructured.Unstructured, key Key) (*T, error) {
	i := slices.IndexFunc(all, func(o *unstructured.Unstructured) bool {
		return o.GetNamespace() == key.Namespace && o.GetName() == key.Name
	})
	if i < 0 {
		return nil, nil
	}
	found := new(T)
	return found, object.Into(all[i], found)
}
