package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/object"
)

// replace does what "kubectl replace" does with a member's unchanged file.
func (f *fleet) replace(i int) {
	f.t.Helper()
	require.NoError(f.t, object.OnConflict(func() error {
		file := f.parse(f.memberYAML(i, "", ""))
		file.SetResourceVersion(f.record(member(i)).ResourceVersion)
		return f.admin.Do(f.t.Context(), f.memberRef(i), func(ctx context.Context, records dynamic.ResourceInterface) error {
			_, err := records.Update(ctx, file, metav1.UpdateOptions{FieldManager: "kubectl-replace"})
			return err
		})
	}))
}

func TestARolloutAssignsAReplacedRecordAgainAndCanTakeItBack(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1()
	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 1}, {name: rest, approval: true}]"))
	f.awaitPhase("up", v1.RolloutAwaitingApproval)
	f.replace(0)
	await(t, f.admin, f.memberRef(0), "has(self.spec.assigned) && "+isReady)
	f.awaitPhase("up", v1.RolloutAwaitingApproval)
	f.slipway("rollout", "approve", "up")
	f.awaitPhase("up", v1.RolloutSucceeded)
	require.Equal(t, "2 2", f.installed())

	f.replace(0)
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionStalled, v1.ReasonInvalid))
	f.slipway("rollout", "abort", "up", "--rollback")
	require.EqualValues(t, 2, f.awaitPhase("up", v1.RolloutAborted).Status.Counts.RolledBack)
	require.Equal(t, "1 1", f.installed())
}

func TestACanaryThatFailsAfterItsStageStopsTheRollout(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1()
	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 1}, {name: rest, approval: true}]"))
	f.awaitPhase("up", v1.RolloutAwaitingApproval)
	f.merge(f.clients[0], appRef("2.0.0"), map[string]any{"data": map[string]any{"broken": "yes"}})
	f.label(0, "may-break", "yes")
	f.awaitPhase("up", v1.RolloutRolledBack)
	f.requireUntouched(1)
	require.Equal(t, "1 1", f.installed())
}
