package faults

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// attempts is how often a command is run on a flaky network before the network is mended. A command that gives up early
// would otherwise leave its later requests untried.
const attempts = 4

// A requestFault is one way to make a request fail.
type requestFault struct {
	name string
	// chance is how many in 256 of the requests that it suits it spoils.
	chance int
	suits  func(*http.Request) bool
	spoil  fault
}

var requestFaults = []requestFault{
	{"dropped request", 6, anyRequest, func(http.ResponseWriter, *http.Request, http.Handler) { dropConnection() }},
	{"dropped answer", 6, func(r *http.Request) bool { return !isWatch(r) }, func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		dropConnection()
	}},
	{"429", 6, anyRequest, refuse(http.StatusTooManyRequests, "TooManyRequests")},
	{"500", 6, anyRequest, refuse(http.StatusInternalServerError, "InternalError")},
	{"409", 32, func(r *http.Request) bool { return isWrite(r) && r.Method != http.MethodPost }, refuse(http.StatusConflict, "Conflict")},
	{"expired watch", 80, isWatch, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"type":"ERROR","object":%s}`, status(http.StatusGone, "Expired"))
	}},
}

// flakyNetwork spoils about one request in eight. A request's fate depends on the seed, on what it asks, and on how
// often that has been asked, so requests that race each other do not change it.
type flakyNetwork struct {
	seed uint64

	mu            sync.Mutex
	asked, spoilt map[string]int
}

func newFlakyNetwork(seed uint64) *flakyNetwork {
	return &flakyNetwork{seed: seed, asked: map[string]int{}, spoilt: map[string]int{}}
}

// disturb lets the command fail, but it must end, and do no harm.
func (n *flakyNetwork) disturb(sc *scenario, p phase) {
	random := strings.NewReplacer(sc.namespace, "NAMESPACE", sc.platform, "PLATFORM")
	sc.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		query := r.URL.Query()
		request := fmt.Sprintln(p.name, sc.toWorkload(r), r.Method, r.URL.Path, isWatch(r), query["dryRun"], query["fieldSelector"], query["labelSelector"])
		if m := n.choose(random.Replace(request), r); m != nil {
			m.spoil(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	for i := 0; i < attempts && !sc.attempt(p); i++ {
		sc.between(p)
	}
}

// helmRevision ends the name of a release's record, and is new at each attempt.
var helmRevision = regexp.MustCompile(`\.v\d+$`)

// everyWriteOnce fails the first occurrence of each write that the requestFault suits, so that none escapes by chance. The
// command may give up, but each run must get further.
func everyWriteOnce(m requestFault) disturbance {
	return func(sc *scenario, p phase) {
		var seen sync.Map
		var spoilt atomic.Int32
		sc.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if isWrite(r) && m.suits(r) {
				if _, again := seen.LoadOrStore(r.Host+r.Method+helmRevision.ReplaceAllString(r.URL.Path, ""), true); !again {
					spoilt.Add(1)
					m.spoil(w, r, server)
					return
				}
			}
			server.ServeHTTP(w, r)
		})
		for before := spoilt.Load(); !sc.attempt(p); before = spoilt.Load() {
			require.Greater(sc, spoilt.Load(), before, "%s failed with no fault", p.name)
			sc.between(p)
		}
		sc.Logf("%s had %d writes spoilt", p.name, spoilt.Load())
		assert.Positive(sc, spoilt.Load())
	}
}

// choose returns the fault for this occurrence of a request, or nil.
func (n *flakyNetwork) choose(request string, r *http.Request) *requestFault {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.asked[request]++
	roll := int(sha256.Sum256(fmt.Appendln(nil, n.seed, request, n.asked[request]))[0])
	for _, m := range requestFaults {
		if !m.suits(r) {
			continue
		}
		roll -= m.chance
		if roll < 0 {
			n.spoilt[m.name]++
			return &m
		}
	}
	return nil
}

func (n *flakyNetwork) assertEveryRequestFault(t *testing.T) {
	n.mu.Lock()
	defer n.mu.Unlock()
	t.Logf("injected: %v", n.spoilt)
	for _, m := range requestFaults {
		assert.Positive(t, n.spoilt[m.name], "this seed injects no %s; choose another", m.name)
	}
}

func anyRequest(*http.Request) bool { return true }

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func status(code int, reason string) string {
	return fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","message":"injected","code":%d,"reason":%q}`, code, reason)
}

func refuse(code int, reason string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "0")
		}
		w.WriteHeader(code)
		_, _ = w.Write([]byte(status(code, reason)))
	}
}
