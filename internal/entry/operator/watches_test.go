package operator

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/driver"
)

func TestHowAChangedSecretQueuesARecord(t *testing.T) {
	record := &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Name: "shop"},
		Spec: v1.WorkloadClusterSpec{
			VariablesFrom:    []v1.VariablesSource{{SecretRef: v1.LocalRef{Name: "cloud"}}},
			ImagePullSecrets: []v1.PullSecret{{Name: "registry"}},
			Platform:         &v1.PlatformSelection{ValuesFrom: []v1.ValuesSource{{SecretRef: v1.SecretKeyRef{Name: "values"}}}},
		},
	}
	for name, want := range map[string]reaction{
		"cloud": restartReconcile, "registry": restartReconcile, "values": restartReconcile, "shop-kubeconfig": reconcileSoon,
		"chart": 0, "other-kubeconfig": 0,
	} {
		require.Equal(t, want, inputsOf(record)["Secret/"+name], name)
	}
}

func TestWhichAnnotationsQueueARecord(t *testing.T) {
	withID := map[string]string{v1.IDAnnotation: "id"}
	require.False(t, annotationsChanged(nil, withID), "the engine's own write must not bring a second run")
	require.True(t, annotationsChanged(withID, nil), "removing the ID is the fix for a copied record")
	require.True(t, annotationsChanged(withID, map[string]string{v1.IDAnnotation: "id", "retry": "1"}))
}

func missingSecret(name string) error {
	return errors.Join(problem.New("another problem"), problem.InSecret("team", name, problem.New("it does not exist")))
}

func TestOnlyTheSecretThatARecordIsStalledOnQueuesIt(t *testing.T) {
	state := &clusterState{}
	r := &clusterReconciler{
		queue:           priorityqueue.New[reconcile.Request](""),
		awaitingSecrets: map[driver.Key]*clusterState{{Namespace: "team", Name: "shop"}: state},
	}
	defer r.queue.ShutDown()
	state.stallOn(missingSecret("chart-login"))

	r.enqueueStalledOn(driver.Key{Namespace: "other", Name: "chart-login"})
	require.False(t, state.secretChanged)
	r.enqueueStalledOn(driver.Key{Namespace: "team", Name: "chart"})
	require.True(t, state.secretChanged)
	require.Zero(t, r.queue.Len())
	r.enqueueStalledOn(driver.Key{Namespace: "team", Name: "chart-login"})
	require.Equal(t, 1, r.queue.Len())
}

func TestASecretThatChangedDuringAReconcileThatLackedItBringsAnother(t *testing.T) {
	state := &clusterState{}
	require.False(t, state.stallOn(missingSecret("chart-login")), "bad input must not be tried again")
	state.secretChanged = true
	require.False(t, state.stallOn(problem.New("no Platform is named base")), "no Secret fixes this")
	require.True(t, state.stallOn(missingSecret("chart-login")))
}
