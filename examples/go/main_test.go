package main

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/test/harness"
)

func TestItMakesAClusterThatAnswers(t *testing.T) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	admin := harness.Admin(t)
	key := driver.Key{Namespace: metav1.NamespaceDefault, Name: harness.Name("go")}
	d, err := driver.New(admin, driver.Options{})
	require.NoError(t, err)
	defer d.Close()
	defer func() {
		require.NoError(t, d.Remove(ctx, key, driver.RunOptions{}))
		_, err := d.Get(ctx, key)
		assert.True(t, apierrors.IsNotFound(err), "after Remove: %v", err)
	}()

	var progress strings.Builder
	kubeconfig, err := create(ctx, admin, key, &progress)
	require.NoError(t, err, progress.String())
	assert.Contains(t, progress.String(), "machines:ready Ready")
	record, err := d.Get(ctx, key)
	require.NoError(t, err)
	assert.True(t, record.IsReady())

	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	require.NoError(t, err)
	assert.NotEqual(t, admin.Host, config.Host)
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	assert.NoError(t, err)
}

func TestItsModuleExcludesNothing(t *testing.T) {
	module, err := os.ReadFile("go.mod")
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^exclude`, string(module))
}
