package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/ui"
)

func TestOrphaningPromisesNothingOnceDestructionHasBegun(t *testing.T) {
	for policy, want := range map[v1.DeletionPolicy]string{
		v1.DeletionDelete: "may not save the cluster", v1.DeletionOrphan: "The cluster keeps running",
	} {
		record := &v1.WorkloadCluster{ObjectMeta: metav1.ObjectMeta{Name: "shop", DeletionTimestamp: new(metav1.Now())}}
		record.Spec.DeletionPolicy = policy
		var stderr strings.Builder
		streams := &ui.Streams{In: strings.NewReader("shop\n"), Err: &stderr}
		require.NoError(t, confirm(t.Context(), streams, []removal{removalOf(record, true)}))
		assert.Contains(t, stderr.String(), want)
	}
}
