package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func TestProtectLetsClusterctlMoveARecordAndNeverMeansOrphan(t *testing.T) {
	t.Parallel()
	bare := harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	admin := clientFor(t, bare.Config)
	engine, err := driver.New(bare.Config, driver.Options{})
	require.NoError(t, err)
	defer engine.Close()
	_, err = engine.Init(t.Context())
	require.NoError(t, err)
	record := manifestOf(t, "%s", recordYAML("shop", hostedSpec))
	record.SetNamespace(metav1.NamespaceDefault)
	record.SetFinalizers([]string{v1.Finalizer})
	kubectlCreate(t, admin, record)
	ref, key := object.RefOf(record), driver.Key{Namespace: metav1.NamespaceDefault, Name: "shop"}
	awaitRefusal(t, admin, ref, "this record is protected")

	_, err = admin.Merge(t.Context(), ref, map[string]any{"metadata": map[string]any{"annotations": map[string]any{"clusterctl.cluster.x-k8s.io/delete-for-move": ""}}})
	require.NoError(t, err)
	require.NoError(t, kubectlDelete(t, admin, ref))

	// This is also how a record looks when Git has put Protect back during "slipway delete".
	_, err = engine.Converge(t.Context(), key, driver.RunOptions{})
	assert.ErrorContains(t, err, "is Protect, though the record is being deleted")
	mustGet(t, admin, ref)

	require.NoError(t, engine.Remove(t.Context(), key, driver.RunOptions{}))
	awaitCheck(t, admin, ref, object.Gone)
}
