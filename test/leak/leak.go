// Package leak fails a package's tests when they leave a goroutine running.
package leak

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// grace is how long goroutines that were told to stop may take. goleak's own half second is too short on a busy machine.
const grace = 10 * time.Second

// client-go and net/http keep connections for reuse in transports that last as long as the process. A request or watch
// that is still open on one of them has a goroutine of its own over HTTP/2, and is not ignored.
var pooledConnections = []goleak.Option{
	goleak.IgnoreAnyFunction("golang.org/x/net/http2.(*ClientConn).readLoop"),
}

// Check runs the tests and then looks for leaks. It is the last call in TestMain.
func Check(m *testing.M) {
	if m.Run() != 0 {
		return // A test that failed may have skipped its cleaning up.
	}
	if err := find(grace); err != nil {
		fmt.Fprintln(os.Stderr, "The tests passed, but leaked:", err)
		os.Exit(1)
	}
}

func find(grace time.Duration) error {
	for end := time.Now().Add(grace); ; {
		if err := goleak.Find(pooledConnections...); err == nil || time.Now().After(end) {
			return err
		}
	}
}
