package main

import (
	"fmt"
	"math"
)

// These allow for noise: the factor by which hung clusters may slow the others, and how much the heap may grow.
const slowerBy, heapMarginMiB = 1.5, 5

// printTargets prints each target whose figures were measured. The targets are meant for the default sizes.
func (b *bench) printTargets() {
	of := func(key ...any) float64 {
		if value, ok := b.results[fmt.Sprint(key...)]; ok {
			return value
		}
		return math.NaN()
	}
	fmt.Printf("\nTargets, of which the first seven are on %d simulated clusters:\n", b.large)
	for _, target := range []struct {
		what         string
		figure, most float64
	}{
		{"Resident memory at its peak, MiB", of("rss_mib_", b.large), 1024},
		{"Cores for each 1,000 when idle", of("idle_cores_", b.large) * 1000 / float64(b.large), 0.05},
		{"CPU for each cluster in a rollout, ms", of("rollout_cpu_ms_per_cluster"), 50},
		{"Admin requests for each cluster in a rollout", of("rollout_admin_requests_per_cluster"), 10},
		{fmt.Sprintf("Rollout to all, times one to %d", b.small), of("rollout_", b.large, "_s") / of("rollout_", b.small, "_s"), 12},
		{"From a restart until an edit is acted on, s", of("restart_edit_s"), 5},
		{"Writes to workload clusters in a restart", of("restart_writes"), 0},
		{"Resident memory that idle tunnels add, MiB", of("tunnels_rss_mib") - of("no_tunnels_rss_mib"), 150},
		{"Until all tunnels are back after a restart, s", of("tunnels_back_s"), 30},
		{fmt.Sprintf("Most memory in an export of %d MiB, MiB", b.exportMiB), of("export_rss_mib"), 200},
		{"Until the dashboard of 5,000 records is usable, s", of("dashboard_usable_s"), 2},
		{"Its slowest filter, ms", of("dashboard_filter_ms"), 200},
		{"Until it shows a change, at the slowest, s", of("dashboard_change_s"), 2},
		{"Writes as replicas come and go", of("replicas_writes") + of("replica_lost_writes"), 0},
		{"A change beside clusters that hang, times alone", of("hang_some_s") / of("hang_none_s"), slowerBy},
		{"Heap gained while they hang, MiB", max(of("hang_midway_heap_mib"), of("hang_end_heap_mib")) - of("hang_before_heap_mib"), heapMarginMiB},
		{fmt.Sprintf("Heap gained from %d unrelated Secrets, MiB", b.secrets), of("secrets_after_heap_mib") - of("secrets_before_heap_mib"), heapMarginMiB},
	} {
		verdict := "met"
		if target.figure > target.most {
			verdict = "MISSED"
		}
		if !math.IsNaN(target.figure) {
			fmt.Printf("%-50s %9.3f  at most %-6v %s\n", target.what, target.figure, target.most, verdict)
		}
	}
}
