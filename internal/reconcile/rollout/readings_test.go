package rollout

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestReadingsOutlastARestartAndAWaitingRolloutKeepsThem(t *testing.T) {
	rollout, s := &v1.Rollout{Spec: v1.RolloutSpec{Checks: []v1.Check{{Name: "errors"}}}}, &State{}
	for i := range 150 {
		s.Clusters = append(s.Clusters, Cluster{Namespace: "a", Name: fmt.Sprint(i), State: v1.MoveDone, Order: i + 1})
	}
	read := func(value string, failing int) []v1.CheckReading {
		seen := make([]observation, len(s.Clusters))
		for i := range seen {
			outcome := map[bool]v1.CheckOutcome{true: v1.CheckFailed, false: v1.CheckPassed}[i == failing]
			seen[i].health.readings = []v1.CheckReading{{Check: "errors", Cluster: s.Clusters[i].Key().String(), Outcome: outcome, Value: value}}
		}
		return readings(rollout, s, seen)
	}
	rollout.Status.Readings = read("1", -1)
	require.Len(t, rollout.Status.Readings, maxReadings)
	assert.Equal(t, rollout.Status.Readings, read("2", -1))
	assert.Equal(t, rollout.Status.Readings, readings(rollout, s, make([]observation, len(s.Clusters))))
	assert.Equal(t, v1.CheckReading{Check: "errors", Cluster: "a/3", Outcome: v1.CheckFailed, Value: "9"}, read("9", 3)[0])

	s.Clusters[149].State = v1.MoveUpdated
	assert.Equal(t, "2", read("2", -1)[0].Value)
	names := namesInStage(s, 0)
	assert.Equal(t, []string{"a/149"}, names[v1.MoveUpdated])
	assert.Len(t, names[v1.MoveDone], maxNamesInStage-1)
}
