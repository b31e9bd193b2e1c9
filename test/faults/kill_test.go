package faults

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/stretchr/testify/require"
)

// killAfter lets a phase's nth write land, and kills the process before it gets the answer. A shorter phase runs to its end.
func (sc *scenario) killAfter(p phase, n int) (killed bool) {
	ctx, kill := context.WithCancel(sc.Context())
	defer kill()
	var writing sync.Mutex
	writes := 0
	sc.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isWrite(r) {
			writing.Lock()
			defer writing.Unlock()
			writes++
			if writes == n {
				server.ServeHTTP(httptest.NewRecorder(), r)
				sc.Logf("%s is killed after %s %s", p.name, r.Method, r.URL.Path)
				kill()
			}
		}
		if ctx.Err() != nil {
			dropConnection()
		}
		server.ServeHTTP(w, r)
	})
	output, err := sc.run(ctx, p)
	if ctx.Err() == nil {
		require.NoError(sc, err, output)
	}
	return ctx.Err() != nil
}
