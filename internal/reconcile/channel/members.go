package channel

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/records"
	"slipway.dev/slipway/pkg/object"
)

// members holds the records that name a channel and are not being deleted.
type members map[Key]*v1.WorkloadCluster

func isMember(channel Key, record *v1.WorkloadCluster) bool {
	return record != nil && record.DeletionTimestamp == nil && record.Spec.Channel != nil && record.ChannelKey() == channel
}

// update takes the changes to the records in a channel's scope, and reports whether any could change a decision.
func (m members) update(channel Key, changes records.Changes) (changed bool) {
	for key, record := range changes {
		before := m[key]
		if delete(m, key); isMember(channel, record) {
			m[key] = record
		}
		changed = changed || differ(before, m[key])
	}
	return changed
}

// differ ignores status.lastChecked, which each repair of drift writes. Either record may be nil.
func differ(before, after *v1.WorkloadCluster) bool {
	if before == nil || after == nil {
		return before != after
	}
	status := before.Status
	status.LastChecked = after.Status.LastChecked
	return before.UID != after.UID || before.Generation != after.Generation || !maps.Equal(before.Annotations, after.Annotations) ||
		!maps.Equal(before.Labels, after.Labels) || !reflect.DeepEqual(status, after.Status)
}

func (m members) sorted() []*v1.WorkloadCluster {
	return slices.SortedFunc(maps.Values(m), func(a, b *v1.WorkloadCluster) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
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
