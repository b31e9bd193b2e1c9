package simulated

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	applyapps "k8s.io/client-go/applyconfigurations/apps/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// serve returns clients of a new fleet's port, and of its two clusters.
func serve(t *testing.T) (port, first, second *kubernetes.Clientset) {
	fleet, err := Listen(2)
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- fleet.Serve(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-done) })
	at := func(path string) *kubernetes.Clientset {
		config, err := clientcmd.RESTConfigFromKubeConfig(fleet.Kubeconfig)
		require.NoError(t, err)
		config.Host, config.QPS = config.Host+path, -1
		return kubernetes.NewForConfigOrDie(config)
	}
	return at(""), at("/clusters/0"), at("/clusters/1")
}

func TestWritesAreCheckedCountedAndKeptApart(t *testing.T) {
	port, first, second := serve(t)
	ctx, maps := t.Context(), first.CoreV1().ConfigMaps("default")
	apply := func(manager string, data map[string]string, dryRun ...string) *corev1.ConfigMap {
		got, err := maps.Apply(ctx, applycore.ConfigMap("a", "default").WithData(data), metav1.ApplyOptions{FieldManager: manager, DryRun: dryRun})
		require.NoError(t, err)
		return got
	}
	stale := apply("one", map[string]string{"kept": "1", "dropped": "1"})
	apply("two", map[string]string{"other": "2"})
	apply("two", map[string]string{"tried": "2"}, metav1.DryRunAll)
	live := apply("one", map[string]string{"kept": "1"})
	require.Equal(t, map[string]string{"kept": "1", "other": "2"}, live.Data)
	require.Equal(t, live.ResourceVersion, apply("one", map[string]string{"kept": "1"}).ResourceVersion)

	_, err := maps.Update(ctx, stale, metav1.UpdateOptions{})
	require.True(t, apierrors.IsConflict(err), err)
	_, err = maps.Create(ctx, live, metav1.CreateOptions{})
	require.True(t, apierrors.IsAlreadyExists(err), err)
	_, err = first.CoreV1().ConfigMaps("absent").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
	require.True(t, apierrors.IsNotFound(err), err)
	_, err = second.CoreV1().ConfigMaps("default").Get(ctx, "a", metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err), err)
	require.True(t, apierrors.IsConflict(maps.Delete(ctx, "a", *metav1.NewRVDeletionPrecondition(stale.ResourceVersion))))
	require.NoError(t, maps.Delete(ctx, "a", metav1.DeleteOptions{}))
	left, err := maps.List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, left.Items)

	data, err := port.RESTClient().Get().AbsPath("/counts").DoRaw(ctx)
	require.NoError(t, err)
	var counts Counts
	require.NoError(t, json.Unmarshal(data, &counts))
	require.Equal(t, Counts{Requests: 12, Writes: 9}, counts)
}

func TestAWatchSeesADeploymentBecomeReadyAndExpires(t *testing.T) {
	_, first, _ := serve(t)
	deployments := first.AppsV1().Deployments("default")
	scale := func(replicas int32) *appsv1.Deployment {
		want := applyapps.Deployment("a", "default").WithSpec(applyapps.DeploymentSpec().WithReplicas(replicas))
		got, err := deployments.Apply(t.Context(), want, metav1.ApplyOptions{FieldManager: "test"})
		require.NoError(t, err)
		return got
	}
	made := scale(2)
	require.Zero(t, made.Status.ReadyReplicas)
	next := func() watch.Event {
		changes, err := deployments.Watch(t.Context(), metav1.ListOptions{ResourceVersion: made.ResourceVersion})
		require.NoError(t, err)
		defer changes.Stop()
		return <-changes.ResultChan()
	}
	ready := next().Object.(*appsv1.Deployment)
	require.EqualValues(t, 2, ready.Status.ReadyReplicas)
	require.Equal(t, made.Generation, ready.Status.ObservedGeneration)
	for i := range int32(historyLength) {
		scale(i)
	}
	require.True(t, apierrors.IsResourceExpired(apierrors.FromObject(next().Object)))
}

func TestAClusterThatHangsAnswersOnlyOnceStarted(t *testing.T) {
	port, first, second := serve(t)
	ping := func(c *kubernetes.Clientset, limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return c.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}
	post := func(path string) error { return port.RESTClient().Post().AbsPath(path).Do(t.Context()).Error() }
	require.NoError(t, post("/hang/0"))
	require.ErrorIs(t, ping(first, 300*time.Millisecond), context.DeadlineExceeded)
	require.NoError(t, ping(second, time.Minute))
	require.NoError(t, post("/start/0"))
	require.NoError(t, ping(first, time.Minute))
	require.True(t, apierrors.IsNotFound(post("/hang/2")))
}

func TestImpossibleSizesAreRefused(t *testing.T) {
	for _, size := range []int{-1, 0, MaxClusters + 1} {
		_, err := Listen(size)
		require.ErrorContains(t, err, fmt.Sprintf("cannot simulate %d clusters", size))
	}
}
