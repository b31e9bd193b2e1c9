package migration

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
)

// info describes migration n, which came with version 1.n.0. The third has no down.
func info(n int) platform.MigrationInfo {
	return platform.MigrationInfo{Number: n, Name: "m", Version: fmt.Sprintf("1.%d.0", n), Checksum: "same", HasDown: n != 3}
}

func TestDecide(t *testing.T) {
	entry := func(n int, outcome Outcome) Entry { return Entry{MigrationInfo: info(n), Outcome: outcome} }
	edited := func(outcome Outcome) Entry {
		e := entry(1, outcome)
		e.Checksum = "other"
		return e
	}
	for name, test := range map[string]struct {
		log              []Entry
		has              []int
		target, since    string
		highest, adopted string
		first            bool
		pending          []string
		skipped          []int
		refusal          string
	}{
		"a new cluster skips all":      {has: []int{1, 2}, target: "1.2.0", since: "1.2.0", first: true, skipped: []int{1, 2}},
		"an upgrade runs what is new":  {log: []Entry{entry(1, Skipped)}, has: []int{1, 2, 3}, target: "1.3.0", since: "1.1.0", pending: []string{"up 2", "up 3"}, skipped: []int{1}},
		"adoption starts at a version": {has: []int{1, 2}, target: "1.2.0", since: "1.1.0", first: true, adopted: "1.1.0", pending: []string{"up 2"}, skipped: []int{1}},
		"a corrected adoptedVersion runs what was skipped": {
			log: []Entry{entry(1, Skipped), entry(2, Succeeded)}, has: []int{1, 2}, target: "1.2.0", since: "1.0.0", first: true, adopted: "1.0.0", pending: []string{"up 1"},
		},
		"a raised adoptedVersion skips what failed": {
			log: []Entry{entry(1, Failed)}, has: []int{1}, target: "1.1.0", since: "1.1.0", first: true, adopted: "1.1.0", skipped: []int{1},
		},
		"the log of a platform that was removed is void": {log: []Entry{entry(3, Succeeded)}, target: "1.0.0", since: "1.0.0", first: true},
		"an unfinished install runs what is new, once": {
			log: []Entry{entry(1, Succeeded)}, has: []int{1, 2}, target: "1.2.0", since: "1.0.0", first: true, pending: []string{"up 2"},
		},
		"an unfinished install goes back like any other": {
			log: []Entry{entry(1, Skipped)}, target: "1.0.0", since: "1.0.0", highest: "1.1.0", first: true, pending: []string{"down 1"}, skipped: []int{1},
		},
		"an interrupted one runs again": {log: []Entry{entry(1, Started)}, has: []int{1}, target: "1.1.0", since: "1.0.0", pending: []string{"up 1"}},
		"a failed one may be edited":    {log: []Entry{edited(Failed)}, has: []int{1}, target: "1.1.0", since: "1.0.0", pending: []string{"up 1"}},
		"an applied one may not":        {log: []Entry{edited(Succeeded)}, has: []int{1}, target: "1.1.0", since: "1.0.0", refusal: "edited"},
		"old ones may be left out":      {log: []Entry{entry(1, Succeeded)}, target: "2.0.0", since: "1.0.0"},
		"going back undoes the newest first": {
			log: []Entry{entry(1, Skipped), entry(2, Failed)}, target: "1.0.0", since: "1.0.0", pending: []string{"down 2", "down 1"}, skipped: []int{1},
		},
		"a failed one is not replaced by an earlier version's of the same number": {
			log: []Entry{{MigrationInfo: platform.MigrationInfo{Number: 1, Name: "later", Version: "1.2.0", HasDown: true}, Outcome: Failed}},
			has: []int{1}, target: "1.1.0", since: "1.0.0", refusal: "same number as 0001-later",
		},
		"no down forbids going back":      {log: []Entry{entry(3, Succeeded)}, target: "1.2.0", since: "1.0.0", refusal: "has no down"},
		"going back runs no earlier ones": {has: []int{1}, target: "1.1.0", since: "1.1.0", skipped: []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			path := UpgradePath{
				Target: v1.VersionedRef{Name: "base", Version: test.target},
				Since:  test.since, Highest: cmp.Or(test.highest, test.target), Adopted: test.adopted, FirstInstall: test.first,
			}
			for _, n := range test.has {
				path.Migrations = append(path.Migrations, platform.Migration{MigrationInfo: info(n)})
			}
			got, err := decide(Log{Platform: "base", Entries: test.log}, path)
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				assert.True(t, problem.Is(err))
				return
			}
			require.NoError(t, err)
			var pending []string
			for _, each := range got.pending {
				pending = append(pending, fmt.Sprintf("%s %d", map[bool]string{false: "up", true: "down"}[each.Undo], each.Number))
			}
			var skipped []int
			for _, e := range got.log.Entries {
				if e.Outcome == Skipped {
					skipped = append(skipped, e.Number)
				}
			}
			assert.Equal(t, test.pending, pending)
			assert.Equal(t, test.skipped, skipped)
		})
	}
}

func TestOnlyLaterMigrationsBlockADowngrade(t *testing.T) {
	all := []platform.MigrationInfo{info(2), info(3), info(4)}
	assert.NoError(t, CheckDowngrade(all, v1.VersionedRef{Version: "1.3.0"}))
	assert.ErrorContains(t, CheckDowngrade(all, v1.VersionedRef{Version: "1.2.9"}), "0003-m has no down")
}
