// Package supervisor is the detached process that holds a sandbox together, and the means to start and end it.
package supervisor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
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
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

// run starts every part, calls ready, and stops them all when the context ends. The working folder must be
// the sandbox's state folder.
func run(ctx context.Context, dir home.Dir, found programs.All, progress func(string), ready func()) error {
	group, err := process.NewGroup()
	if err != nil {
		return err
	}
	defer group.Close()

	progress("Starting etcd and the admin cluster")
	clusters, err := cluster.NewSet(ctx, group, found.Kubernetes, func(context.Context, *cluster.Cluster) {})
	if err != nil {
		return err
	}
	defer clusters.Close()

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	ca, err := pki.NewCA("sandbox")
	if err != nil {
		return err
	}
	admin, err := clusters.Create(ctx, cluster.Key{}, cluster.Options{Shape: cluster.Admin, CA: ca})
	if err != nil {
		return err
	}
	if err := admin.AwaitControllers(ctx); err != nil {
		return err
	}
	tasks.Go(func() { clusters.Reap(ctx) })

	status := control.Status{Dir: string(dir), PID: os.Getpid(), Kubeconfig: dir.Kubeconfig(), Flux: "stand-in"}
	if found.Flux.Helm != "" {
		status.Flux = "real"
	}
	if status.Registry, err = serve(ctx, &tasks, registry.New(registry.Logger(log.New(io.Discard, "", 0)))); err != nil {
		return err
	}
	token := rand.Text()
	address, err := serve(ctx, &tasks, control.Handler(token, status, clusters))
	if err != nil {
		return err
	}
	if err := publish(dir, admin, control.Endpoint{URL: "http://" + address, Token: token}); err != nil {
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

func publish(dir home.Dir, admin *cluster.Cluster, endpoint control.Endpoint) error {
	kubeconfig, err := os.ReadFile(admin.Kubeconfig())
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
	// Clients take the file's presence to mean ready, so it must appear whole.
	partial := fmt.Sprint(dir.Control(), ".partial")
	if err := os.WriteFile(partial, data, 0o600); err != nil {
		return err
	}
	return os.Rename(partial, dir.Control())
}
