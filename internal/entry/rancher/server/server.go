// Package server is the half of the Rancher driver that runs in a pod of its own, beside Rancher.
//
// It keeps a record for each of Rancher's clusters that uses the driver, and shows the record's progress on that cluster.
// The operator does the work. It also serves the driver's binary and the extension to Rancher, and answers the driver.
// Read reconcile.go first.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/rancher/connection"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

const (
	fieldManager = "slipway-rancher"
	// workers is how many clusters are reconciled at once.
	workers = 16
	// requestTimeout bounds the work for one request of the driver, and reconcileTimeout that for one event.
	requestTimeout   = time.Minute
	reconcileTimeout = 3 * time.Minute
)

// Options configure a server.
type Options struct {
	// Rancher is Rancher's local cluster, and Admin the cluster that has the records. They are usually the same.
	Rancher, Admin *rest.Config
	// Namespaces are where Rancher's users may have records. The first is the default.
	Namespaces []string
	// Address is where to listen, and URL is where Rancher reaches that.
	Address, URL string
	// Extension is the folder that "make ui" writes.
	Extension string
	Logger    *slog.Logger
}

// ValidateNamespaces refuses the namespaces that cannot be opened to Rancher's users.
func ValidateNamespaces(namespaces []string) error {
	if len(namespaces) == 0 {
		return problem.New("name at least one namespace for Rancher's clusters")
	}
	for _, namespace := range namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return problem.New("%q is not the name of a namespace; list each namespace in full", namespace)
		}
		if namespace == v1.SystemNamespace || namespace == management.Namespace || namespace == "kube-system" {
			return problem.New("%s cannot be opened to Rancher's users, who could then read its Secrets; give their clusters a namespace of their own", namespace)
		}
	}
	return nil
}

type server struct {
	Options
	rancher, admin *object.Client
	driver         *driver.Driver
	// queue holds the IDs of clusters.
	queue workqueue.TypedRateLimitingInterface[string]
	// records has the metadata of each namespace's records.
	records []cache.SharedIndexInformer
}

// Run serves until ctx ends. Every write is conditional, so a second server does no harm.
func Run(ctx context.Context, options Options) (err error) {
	if err := ValidateNamespaces(options.Namespaces); err != nil {
		return err
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	registration, err := options.registration(binary)
	if err != nil {
		return err
	}
	s := &server{Options: options}
	if s.rancher, err = object.NewClient(options.Rancher); err != nil {
		return err
	}
	defer s.rancher.Close()
	if s.admin, err = object.NewClient(options.Admin); err != nil {
		return err
	}
	defer s.admin.Close()
	if s.driver, err = driver.New(options.Admin, driver.Options{FieldManager: fieldManager, Logger: options.Logger}); err != nil {
		return err
	}
	defer s.driver.Close()
	s.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute))
	defer s.queue.ShutDown()
	informers, err := s.newInformers()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.Address)
	if err != nil {
		return fmt.Errorf("serving Rancher: %w", err)
	}

	running, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, s.queue.ShutDown)()
	running.Go(func() error { return s.serve(ctx, listener, binary) })
	running.Go(func() error { s.register(ctx, registration); return nil })
	for _, informer := range informers {
		running.Go(func() error { informer.RunWithContext(ctx); return nil })
	}
	for range workers {
		running.Go(func() error { s.work(ctx); return nil })
	}
	return running.Wait()
}

func (s *server) serve(ctx context.Context, listener net.Listener, binary string) error {
	mux := http.NewServeMux()
	for _, probe := range []string{"GET /healthz", "GET /readyz"} {
		mux.HandleFunc(probe, func(http.ResponseWriter, *http.Request) {})
	}
	mux.HandleFunc("GET "+driverPath, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, binary) })
	mux.Handle("GET "+extensionPath+"/", http.StripPrefix(extensionPath, http.FileServer(http.Dir(s.Extension))))
	mux.HandleFunc("POST "+connection.ConnectPath+"{id}", s.forCluster(s.serveConnect))
	mux.HandleFunc("POST "+connection.RemovePath+"{id}", s.forCluster(s.serveRemove))
	web := &http.Server{Handler: mux, ReadTimeout: requestTimeout, BaseContext: func(net.Listener) context.Context { return ctx }}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// forCluster adapts a handler of one of the driver's requests. The caller may be anyone, so only the log gets an error's text.
func (s *server) forCluster(handle func(http.ResponseWriter, *http.Request, string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id := r.PathValue("id")
		if len(validation.IsDNS1123Subdomain(id)) > 0 {
			http.Error(w, "that is not the ID of a cluster", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		if err := handle(w, r.WithContext(ctx), id); err != nil {
			s.Logger.Warn("a request of the driver failed", "path", r.URL.Path, "error", err)
			http.Error(w, "the log of the Deployment slipway-system/slipway-rancher says why", http.StatusInternalServerError)
		}
	}
}

// work reconciles queued clusters until the queue is shut down. A refusal is retried too, because its cause can be
// elsewhere, such as a platform that is not published yet.
func (s *server) work(ctx context.Context) {
	for id, shutDown := s.queue.Get(); !shutDown; id, shutDown = s.queue.Get() {
		if err := s.reconcile(ctx, id); err == nil {
			s.queue.Forget(id)
		} else if ctx.Err() == nil {
			s.Logger.Warn("the cluster's options are not applied", "rancherCluster", id, "error", err)
			s.queue.AddRateLimited(id)
		}
		s.queue.Done(id)
	}
}
