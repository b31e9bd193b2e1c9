package rollout

import (
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestAnOwnersEditOfAValueThatIsBeingRolledOut(t *testing.T) {
	replicas := func(n string) *apiextensionsv1.JSON {
		return &apiextensionsv1.JSON{Raw: []byte(`{"replicas":` + n + `}`)}
	}
	key := Key{Namespace: "shop", Name: "up"}
	c := &Cluster{State: v1.MoveMoving, Order: 1, From: v1.Versions{Values: orEmpty(nil)}, To: v1.Versions{Values: replicas("3")}}
	record := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Platform: &v1.PlatformSelection{VersionedRef: *platformAt("1.0.0").Platform, Values: replicas("3")}}}
	seen := observe(key, c, record)
	require.Empty(t, seen.skipReason)
	require.False(t, seen.needsWrite(c), "the record says the same by now")

	// The record's reconcile has dropped the value from the assignment before the rollout sees the edit.
	record.Generation, record.Spec.Platform.Values, record.Spec.Assigned = 2, replicas("5"), &v1.Assignment{Rollout: key.String()}
	require.Equal(t, "someone else set it to other values", observe(key, c, record).skipReason)
}
