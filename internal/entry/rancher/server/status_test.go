package server

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/rancher/management"
)

func TestWhatRancherShows(t *testing.T) {
	record := func(reason string) *v1.WorkloadCluster {
		return &v1.WorkloadCluster{Status: v1.WorkloadClusterStatus{
			Conditions: []metav1.Condition{{Type: v1.ConditionReady, Reason: reason, Message: "its message"}},
		}}
	}
	edited := record(v1.ReasonSucceeded)
	edited.Generation = 2
	done := management.Condition{Status: metav1.ConditionTrue}

	for _, c := range []struct {
		record  *v1.WorkloadCluster
		failure error
		want    management.Condition
	}{
		{nil, nil, inProgress("Waiting for Rancher to start the Slipway driver")},
		{nil, errors.New("why"), failed("Slipway cannot make this cluster: why")},
		{record(v1.ReasonSucceeded), errors.New("why"), failed("The last edit was not applied: why")},
		{edited, nil, inProgress("Waiting for Slipway's operator")},
		{record(v1.ReasonProgressing), nil, inProgress("its message")},
		{record(v1.ReasonDeleting), nil, inProgress("its message")},
		{record(v1.ReasonFailed), nil, failed("its message")},
		{record(v1.ReasonDegraded), nil, done},
		{record(v1.ReasonSucceeded), nil, done},
	} {
		assert.Equal(t, c.want, describe(link{cluster: &management.Cluster{}, record: c.record}, c.failure))
	}
}

func TestNamespacesThatCannotBeOpened(t *testing.T) {
	assert.NoError(t, ValidateNamespaces([]string{"on", "123"}))
	for want, namespaces := range map[string][]string{
		"at least one": nil, "list each namespace in full": {"*"}, "slipway-system cannot be": {"a", "slipway-system"}, "cattle-system cannot be": {"cattle-system"},
	} {
		assert.ErrorContains(t, ValidateNamespaces(namespaces), want)
	}
}
