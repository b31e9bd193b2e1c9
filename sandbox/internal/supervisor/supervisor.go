// Package supervisor is the detached process that runs all of a sandbox's parts. Up and Down start and stop it.
// detach.go starts the process, supervisor.go the parts that every sandbox has, and simulated.go or real.go the others.
package supervisor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/home"
	"slipway.dev/slipway/sandbox/internal/process"
)

// sandbox is what the parts of a running sandbox share.
type sandbox struct {
	startOptions

	group    *process.Group
	progress func(string)
	// fail stops the sandbox.
	fail context.CancelCauseFunc
}

// backend runs a sandbox's clusters.
type backend interface {
	control.Clusters
	// start returns when the admin cluster is ready. It fills in the status, whose Registry is the charts' address on loopback.
	start(ctx context.Context, status *control.Status) error
	// close stops all that start began, also if that failed. The context of start has ended by then.
	close()
}

// run starts every part, calls ready, and stops them all when the context ends. The working folder must be
// the sandbox's state folder.
func run(ctx context.Context, given startOptions, progress func(string), ready func()) error {
	group, err := process.NewGroup()
	if err != nil {
		return err
	}
	defer group.Close()

	ctx, cancel := context.WithCancelCause(ctx)
	shared := sandbox{startOptions: given, group: group, progress: progress, fail: cancel}
	var clusters backend = &simulated{sandbox: shared}
	if given.Options.Real {
		clusters = &realMachines{sandbox: shared, admins: map[cluster.Key]*realAdmin{}}
	}
	var tasks sync.WaitGroup
	defer clusters.close()
	defer tasks.Wait()
	defer cancel(nil)

	status := control.Status{Dir: string(given.Dir), PID: os.Getpid(), Kubeconfig: given.Dir.Kubeconfig(), Options: given.Options}
	status.Registry, err = serve(ctx, &tasks, registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	if err != nil {
		return err
	}
	if err := clusters.start(ctx, &status); err != nil {
		return err
	}
	token := rand.Text()
	address, err := serve(ctx, &tasks, control.Handler(token, status, clusters))
	if err != nil {
		return err
	}
	// The admin cluster is the only one so far.
	if err := writeEndpoint(given.Dir, clusters.List()[0], control.Endpoint{URL: "http://" + address, Token: token}); err != nil {
		return err
	}
	ready()
	<-ctx.Done()
	return context.Cause(ctx)
}

// serve answers on a free loopback port until the context ends, and returns the host:port.
func serve(ctx context.Context, tasks *sync.WaitGroup, handler http.Handler) (string, error) {
	listener, err := net.Listen("tcp", process.Loopback(0))
	if err != nil {
		return "", err
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx },
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	tasks.Go(func() { _ = server.Serve(listener) })
	return listener.Addr().String(), nil
}

func writeEndpoint(dir home.Dir, admin cluster.Info, endpoint control.Endpoint) error {
	kubeconfig, err := os.ReadFile(admin.Kubeconfig)
	if err != nil {
		return err
	}
	if err := os.WriteFile(dir.Kubeconfig(), kubeconfig, 0o600); err != nil {
		return err
	}
	data, err := json.Marshal(endpoint)
	if err != nil {
		return err
	}
	// Clients connect as soon as the file exists, so it is written atomically.
	partial := dir.Control() + ".partial"
	if err := os.WriteFile(partial, data, 0o600); err != nil {
		return err
	}
	return os.Rename(partial, dir.Control())
}
