// Package supervisor is the detached process that runs all of a sandbox's parts. Up and Down start and stop it.
// supervisor.go starts the parts, and detach.go starts the process.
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway.dev/slipway/sandbox/internal/capi"
	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/flux"
	"slipway.dev/slipway/sandbox/internal/home"
	"slipway.dev/slipway/sandbox/internal/kubelet"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
	"slipway.dev/slipway/sandbox/internal/provider"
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
	clusters, err := cluster.NewSet(ctx, group, found.Kubernetes, flux.Addon(group, found.Flux))
	if err != nil {
		return err
	}
	defer clusters.Close()

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	admin, managers, err := startAdmin(ctx, group, clusters, found.ClusterAPI, progress)
	defer process.Stop(managers...)
	if err != nil {
		return err
	}
	tasks.Go(func() { cancel(provider.Run(ctx, admin.Config, clusters)) })
	tasks.Go(func() { clusters.DeleteOrphans(ctx) })

	status := control.Status{Dir: string(dir), PID: os.Getpid(), Kubeconfig: dir.Kubeconfig(), Flux: "stand-in"}
	if found.Flux.Helm != "" {
		status.Flux = "real"
	}
	status.Registry, err = serve(ctx, &tasks, registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	if err != nil {
		return err
	}
	token := rand.Text()
	address, err := serve(ctx, &tasks, control.Handler(token, status, clusters))
	if err != nil {
		return err
	}
	if err := writeEndpoint(dir, admin, control.Endpoint{URL: "http://" + address, Token: token}); err != nil {
		return err
	}
	ready()
	<-ctx.Done()
	return context.Cause(ctx)
}

func startAdmin(
	ctx context.Context, group *process.Group, clusters *cluster.Set, found programs.ClusterAPI, progress func(string),
) (*cluster.Cluster, []*process.Process, error) {
	ca, err := pki.NewCA("sandbox")
	if err != nil {
		return nil, nil, err
	}
	var started []*process.Process
	// The CRDs come before the controller manager, whose garbage collector looks for new kinds only every 30 s.
	admin, err := clusters.Create(ctx, cluster.Key{}, cluster.Options{
		Shape: cluster.Admin, CA: ca,
		Setup: func(ctx context.Context, admin *cluster.Cluster) error {
			progress("Starting Cluster API")
			if err := provider.Install(ctx, admin.Config); err != nil {
				return err
			}
			managers, err := capi.Install(ctx, group, admin, found)
			if err == nil {
				started, err = managers.Start(ctx)
			}
			return err
		},
	})
	if err == nil {
		err = admin.AwaitControllers(ctx)
	}
	if err == nil {
		secret := kubelet.NewPullSecret("sandbox-registry")
		_, err = admin.Client.CoreV1().Secrets(metav1.NamespaceDefault).Create(ctx, secret, metav1.CreateOptions{})
	}
	return admin, started, err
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

func writeEndpoint(dir home.Dir, admin *cluster.Cluster, endpoint control.Endpoint) error {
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
	// Clients connect as soon as the file exists, so it is written atomically.
	partial := dir.Control() + ".partial"
	if err := os.WriteFile(partial, data, 0o600); err != nil {
		return err
	}
	return os.Rename(partial, dir.Control())
}
