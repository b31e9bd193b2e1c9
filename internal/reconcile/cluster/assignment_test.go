package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestJoiningAChannelChangesNoCluster(t *testing.T) {
	values := func(text string) *apiextensionsv1.JSON { return &apiextensionsv1.JSON{Raw: []byte(text)} }
	old, current := &v1.VersionedRef{Name: "base", Version: "1.0.0"}, v1.NewRevision(v1.Versions{Platform: &v1.VersionedRef{Name: "base", Version: "2.0.0"}}, nil)
	record := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Channel: &v1.ChannelRef{Name: "prod"}, Existing: &v1.Existing{}}}
	platformAfter := func(given *v1.Versions) *v1.VersionedRef {
		joined, err := joinChannel(record, given, current)
		require.NoError(t, err)
		require.False(t, joined.AwaitsChannel())
		return joined.Spec.Target().Platform
	}
	require.Equal(t, current.Versions.Platform, platformAfter(nil))
	require.Equal(t, old, platformAfter(&v1.Versions{Platform: old}))
	require.Nil(t, platformAfter(&v1.Versions{}), "a cluster with no platform gets none")
	record.Spec.Platform = &v1.PlatformSelection{}
	require.Equal(t, current.Versions.Platform, platformAfter(&v1.Versions{}))

	record.Spec.Platform.Values = values(`{"replicas":1}`)
	record.Spec.Assigned = &v1.Assignment{To: v1.Versions{Values: values(`{"replicas":3}`)}, Overrides: v1.Versions{Values: values(`{"replicas":1}`)}}
	_, err := joinChannel(record, &v1.Versions{Platform: old}, current)
	require.ErrorContains(t, err, "a rollout has set values for replicas over the record's own")
	record.Spec.Platform.Values = values(`{"replicas":3}`)
	require.Equal(t, old, platformAfter(&v1.Versions{Platform: old}))
}
