package faults

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// maxKills is far more than any phase has writes. It ends a sweep whose every process makes a new write and no progress.
const maxKills = 200

// A sweep notes the writes of one phase. If it is lethal, it kills each process after the first write that no process before it
// has made, before the answer.
//
// That makes every write a kill point at the price of one cluster. Writes pass one at a time, and a new one ends the process, so
// the phase can end only when a process has finished the work with nothing but writes that were kill points already. The writes of
// a recovery count like any. A recovery may also take another way than an undisturbed run does, so assertCovers compares the two.
type sweep struct {
	lethal bool
	// lastRequest is when the current process last asked for anything but a Lease, or nil.
	lastRequest atomic.Pointer[time.Time]

	mu   sync.Mutex
	seen map[write]bool
	// deaths counts the processes that SIGKILL has ended.
	deaths int
}

func newSweep(lethal bool) *sweep { return &sweep{lethal: lethal, seen: map[write]bool{}} }

// aim applies the sweep to the process that kill ends, and whose context is alive.
func (s *sweep) aim(alive context.Context, sc *scenario, kill func()) {
	s.lastRequest.Store(nil)
	sc.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if alive.Err() != nil {
			dropConnection()
		}
		if !strings.Contains(r.URL.Path, "/leases") {
			s.lastRequest.Store(new(time.Now()))
		}
		if !isWrite(r) {
			server.ServeHTTP(w, r)
			return
		}
		this, err := sc.identify(r)
		if err != nil {
			sc.Logf("%s %s cannot be read: %v", r.Method, r.URL.Path, err)
			dropConnection()
		}
		if this.isNoWork() {
			server.ServeHTTP(w, r)
			return
		}

		s.mu.Lock()
		defer s.mu.Unlock()
		if alive.Err() != nil {
			dropConnection()
		}
		// The write must be noted even if its sender gives up on it.
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, r.WithContext(context.WithoutCancel(r.Context())))
		if landed := answer.Code < http.StatusMultipleChoices; landed && !s.seen[this] {
			s.seen[this] = true
			if s.lethal {
				sc.Logf("killed after %s %s", this.method, this.target)
				kill()
				dropConnection()
			}
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}

// died counts a process that the sweep has killed. err is from its Wait.
func (s *sweep) died(sc *scenario, p phase, err error) {
	require.EqualError(sc, err, "signal: killed")
	s.deaths++
	require.Less(sc, s.deaths, maxKills, "%s makes no progress", p.name)
	sc.between(p)
}

// quietFor reports whether the current process has been at work, and has then asked for nothing for so long.
func (s *sweep) quietFor(d time.Duration) bool {
	last := s.lastRequest.Load()
	return last != nil && time.Since(*last) > d
}

// targets returns the objects that were written to, and how many different writes there were.
func (s *sweep) targets() (targets []string, writes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.seen {
		targets = append(targets, w.target)
	}
	slices.Sort(targets)
	return slices.Compact(targets), len(s.seen)
}

// assertCovers checks that a process died for each write, and after a write to each object that the undisturbed run wrote to.
func (s *sweep) assertCovers(sc *scenario, p phase, undisturbed *sweep) {
	got, writes := s.targets()
	want, fewest := undisturbed.targets()
	sc.Logf("%s was killed %d times; undisturbed, it makes %d different writes", p.name, s.deaths, fewest)
	assert.Equal(sc, writes, s.deaths, "%s outlived a write", p.name)
	missed := slices.DeleteFunc(want, func(target string) bool { return slices.Contains(got, target) || uncertain.MatchString(target) })
	assert.Empty(sc, missed, "%s was never killed after a write to these", p.name)
}

// uncertain matches the targets that a run need not write to. A status of work under way comes by the clock, an Event dies with its
// process, and an agent that has been revoked tries a new token if its pod lasts long enough.
var uncertain = regexp.MustCompile(`/(status|events|secrets/slipway-agent)$`)

// sweepCommand runs a phase's command until one run of it ends by itself.
func (sc *scenario) sweepCommand(p phase, s *sweep) {
	for {
		alive, kill := context.WithCancel(sc.Context())
		s.aim(alive, sc, kill)
		output, err := sc.run(alive, p)
		killed := alive.Err() != nil
		kill()
		if !killed {
			require.NoError(sc, err, "%s:\n%s", p.name, output)
			return
		}
		s.died(sc, p, err)
	}
}
