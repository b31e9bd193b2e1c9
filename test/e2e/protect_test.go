package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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

	t.Log("Git cannot turn a removal that orphans into one that destroys")
	record.Object["spec"].(map[string]any)["deletionPolicy"] = "Orphan"
	kubectlCreate(t, admin, record)
	require.NoError(t, kubectlDelete(t, admin, ref))
	records, err := admin.Resource(ref)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := records.Patch(t.Context(), ref.Name, types.MergePatchType, []byte(`{"spec":{"deletionPolicy":"Delete"}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		assert.ErrorContains(c, err, "deleted with deletionPolicy Orphan")
	}, time.Minute, 100*time.Millisecond)
	require.NoError(t, engine.Remove(t.Context(), key, driver.RunOptions{}))
	awaitCheck(t, admin, ref, object.Gone)

	t.Log("an older Slipway leaves a later one's installation alone")
	policy := object.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingAdmissionPolicy", Name: "slipway-protect-record"}
	_, err = admin.Merge(t.Context(), policy, map[string]any{"metadata": map[string]any{"annotations": map[string]any{"slipway.dev/revision": "1000"}}})
	require.NoError(t, err)
	_, err = engine.Init(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "1000", mustGet(t, admin, policy).GetAnnotations()["slipway.dev/revision"])
}
