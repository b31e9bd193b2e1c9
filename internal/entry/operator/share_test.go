package operator

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/pkg/driver"
)

func TestReplicasGetEvenSharesAndALossMovesOnlyItsOwn(t *testing.T) {
	shares, moved := map[string]int{}, map[string]int{}
	for i := range 9000 {
		key := driver.Key{Namespace: "fleet", Name: fmt.Sprint("c", i)}
		before, after := ownerOf([]string{"a_1", "b_1", "c_1"}, key), ownerOf([]string{"a_1", "c_1"}, key)
		shares[before]++
		if before != after {
			require.Equal(t, "b_1", before)
			moved[after]++
		}
	}
	assert.InDeltaMapValues(t, map[string]int{"a_1": 3000, "b_1": 3000, "c_1": 3000}, shares, 150)
	assert.InDeltaMapValues(t, map[string]int{"a_1": 1500, "c_1": 1500}, moved, 150)
	assert.Empty(t, ownerOf(nil, driver.Key{Name: "c0"}), "a replica has no share before its first heartbeat")
}

func TestAReplicaIsDeadOnlyOnceOthersHaveSeenItMissItsHeartbeats(t *testing.T) {
	now := time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
	beats := map[string]time.Time{"stops": now, "slow clock": now.Add(-time.Hour)}
	seen := observeBeats(nil, beats, now.Add(-time.Minute))
	assert.Equal(t, beatsPerLease, seen["slow clock"].missed, "a new replica must not wait for one that died long ago")

	// The expiry is a day ahead, as after an outage of the admin cluster.
	for missed := 1; missed <= beatsPerLease; missed++ {
		beats["slow clock"] = beats["slow clock"].Add(time.Second)
		seen = observeBeats(seen, beats, now.Add(24*time.Hour))
		assert.Zero(t, seen["slow clock"].missed)
		assert.Equal(t, missed, seen["stops"].missed)
	}
}

func TestTheOperatorIsShortOfMemoryWellBeforeItsLimit(t *testing.T) {
	assert.True(t, shortOfResources(1<<10))
	assert.Eventually(t, func() bool { return !shortOfResources(1 << 40) }, time.Minute, time.Millisecond)
}
