// Package faults disturbs the slipway binary at work, runs it again, and compares the end state with an undisturbed
// run's. "make test" runs a seeded sample; "make test-faults" runs it all.
package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	all  = flag.Bool("all", false, "try every fault; it restarts the admin API server, so the sandbox must be private")
	seed = flag.Uint64("seed", 1, "seed of the sample and of the flaky network")
)

// A disturbance runs a phase's command under some fault.
type disturbance func(*scenario, phase)

// suite holds what an undisturbed scenario does, for the others to be compared with.
type suite struct {
	platform string
	want     map[phase][]string
	// writes counts all of a phase's writes, and certain those that any run of it must make. The rest come by the clock.
	writes, certain map[phase]int
}

func TestFaults(t *testing.T) {
	s := &suite{platform: publish(t), want: map[phase][]string{}, writes: map[phase]int{}, certain: map[phase]int{}}
	require.True(t, t.Run("undisturbed", s.learn))
	parallel := func(name string, test func(*testing.T)) { t.Run(name, func(t *testing.T) { t.Parallel(); test(t) }) }
	if !*all {
		parallel(s.flaky(*seed))
		// The first point falls in all three phases, and the second in the longest.
		dice := rand.New(rand.NewPCG(*seed, 0))
		short, long := min(s.certain[upgrade], s.certain[remove]), s.certain[create]
		parallel(s.killed(1 + dice.IntN(short)))
		parallel(s.killed(short + 1 + dice.IntN(long-short)))
		return
	}

	// These two disturb the admin cluster, which all cases share.
	t.Run("the admin API restarts", func(t *testing.T) { s.live(t, restart(adminAPI)) })
	t.Run("an aggregated API is down", func(t *testing.T) { s.live(t, brokenDiscovery) })

	parallel("the workload API restarts", func(t *testing.T) { s.live(t, restart(workloadAPI)) })
	for n := range uint64(4) {
		parallel(s.flaky(*seed + n))
	}
	for _, m := range requestFaults {
		if m.suits(httptest.NewRequest(http.MethodDelete, "/", nil)) {
			parallel("one "+m.name+" for every write", func(t *testing.T) { s.live(t, everyWriteOnce(m)) })
		}
	}
	most := max(s.writes[create], s.writes[upgrade], s.writes[remove])
	for n := range most {
		parallel(s.killed(n + 1))
	}
	// A slower run writes its status more often than the undisturbed one did, so this goes on until no phase is killed.
	parallel("killed after a later write", func(t *testing.T) {
		for n, hit := most+1, true; hit; n++ {
			hit = false
			t.Run(fmt.Sprint(n), func(t *testing.T) { hit = s.kill(t, n) })
		}
	})
}

// learn lives undisturbed, and notes the writes and the end states.
func (s *suite) learn(t *testing.T) {
	sc := newScenario(t, s.platform)
	for _, p := range phases {
		var mu sync.Mutex
		writes, distinct := 0, map[string]bool{}
		sc.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if isWrite(r) {
				mu.Lock()
				writes++
				if !strings.HasSuffix(r.URL.Path, "/events") && !strings.HasSuffix(r.URL.Path, "/status") {
					distinct[r.Method+r.URL.Path] = true
				}
				mu.Unlock()
			}
			server.ServeHTTP(w, r)
		})
		sc.mustRun(p)
		mu.Lock()
		s.writes[p], s.certain[p] = writes, len(distinct)
		mu.Unlock()
		t.Logf("%s makes %d writes, of which any run makes %d", p.name, s.writes[p], s.certain[p])
		sc.finish(p)
		if p == remove {
			sc.expect(p, nil)
		} else {
			s.want[p] = sc.state(p)
		}
	}
	assert.Contains(t, s.want[create], "release old is deployed")
	assert.NotContains(t, s.want[upgrade], "release old is deployed")
}

// live takes a cluster through its scenario, with each phase disturbed and then run again.
func (s *suite) live(t *testing.T, disturb disturbance) {
	sc := newScenario(t, s.platform)
	for _, p := range phases {
		disturb(sc, p)
		sc.finish(p)
		sc.expect(p, s.want[p])
	}
}

func (s *suite) flaky(seed uint64) (string, func(*testing.T)) {
	return fmt.Sprint("a flaky network with seed ", seed), func(t *testing.T) {
		network := newFlakyNetwork(seed)
		s.live(t, network.disturb)
		network.assertEveryRequestFault(t)
	}
}

func (s *suite) killed(n int) (string, func(*testing.T)) {
	return fmt.Sprint("killed after write ", n), func(t *testing.T) { s.kill(t, n) }
}

// kill kills each phase after its nth write, and reports whether any made that many.
func (s *suite) kill(t *testing.T, n int) (hit bool) {
	s.live(t, func(sc *scenario, p phase) {
		killed := sc.killAfter(p, n)
		assert.True(t, killed || n > s.certain[p], "%s was not killed", p.name)
		hit = hit || killed
	})
	return hit
}
