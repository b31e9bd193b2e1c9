package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/pkg/driver"
)

func TestApplyGivesAChangedSecretToOneClusterFirst(t *testing.T) {
	record := func(namespace string) *input.Record {
		return &input.Record{WorkloadCluster: &v1.WorkloadCluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
			Spec:       v1.WorkloadClusterSpec{ImagePullSecrets: []v1.PullSecret{{Name: "registry"}}},
		}}
	}
	records := []*input.Record{record("other"), record("other")}
	for range 11 {
		records = append(records, record("shop"))
	}
	sizes := func(changed ...driver.Key) (all []int) {
		for _, batch := range batches(records, changed) {
			all = append(all, len(batch))
		}
		return all
	}
	assert.Equal(t, []int{1, 1, 2, 4, 3, 2}, sizes(driver.Key{Namespace: "shop", Name: "registry"}))
	assert.Equal(t, []int{13}, sizes())
}
