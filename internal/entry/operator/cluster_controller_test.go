package operator

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/pkg/driver"
)

func TestRepairsComeAtAnEvenRateAfterEveryClusterRanAtOnce(t *testing.T) {
	const interval, cycle = 15 * time.Minute, 14 * time.Minute
	now := time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
	byMinute := map[int]int{}
	for i := range 14000 {
		key := driver.Key{Namespace: "fleet", Name: fmt.Sprint("c", i)}
		wait := untilRepair(key, now, interval)
		byMinute[int(wait.Minutes())]++
		require.Equal(t, cycle-time.Second, untilRepair(key, now.Add(wait+time.Second), interval), "a cluster keeps its offset")
	}
	require.Len(t, byMinute, 14)
	for minute := 1; minute < 15; minute++ {
		require.InEpsilon(t, 1000, byMinute[minute], 0.15, "minute %d", minute)
	}
}
