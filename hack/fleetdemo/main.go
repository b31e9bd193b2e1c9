// Command fleetdemo stands in for what surrounds a fleet in "make demo-fleet". The sandbox's pods run no code, so it serves the
// metrics that each cluster's storefront would: one whose image is 1.2.0 fails a fifth of its requests. It also receives
// notifications, and prints each one whose signature is right.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	fleet, err := driver.New(config, driver.Options{})
	if err != nil {
		return err
	}
	verifier, err := webhooks.NewWebhook(os.Getenv("SIGNING_KEY"))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", &exporter{fleet: fleet, storefronts: map[driver.Key]*storefront{}})
	routes.HandleFunc("POST /hook", func(w http.ResponseWriter, r *http.Request) {
		var event struct {
			Type string
			Data struct{ Name, Message string }
		}
		body, _ := io.ReadAll(r.Body)
		if verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &event) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Printf("%-16s %-20s %s\n", event.Data.Name, event.Type, event.Data.Message)
	})
	return http.Serve(listener, routes)
}

type exporter struct {
	fleet       *driver.Driver
	mu          sync.Mutex
	storefronts map[driver.Key]*storefront
}

type storefront struct {
	cluster          *object.Client
	requests, errors int
}

func (e *exporter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	records, err := e.fleet.List(r.Context(), "", "")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	for _, record := range records {
		key := driver.Key{Namespace: record.Namespace, Name: record.Name}
		if e.storefronts[key] == nil && record.IsReady() {
			e.connect(key)
		}
		if s := e.storefronts[key]; s != nil && s.serve(r.Context()) {
			_, _ = fmt.Fprintf(w, "shop_requests_total{cluster=%q} %d\nshop_errors_total{cluster=%[1]q} %[3]d\n", key.Name, s.requests, s.errors)
		}
	}
}

// connect ignores a failure, because the next scrape tries again.
func (e *exporter) connect(key driver.Key) {
	if config, err := e.fleet.Connect(context.Background(), key); err == nil {
		if cluster, err := object.NewClient(config); err == nil {
			e.storefronts[key] = &storefront{cluster: cluster}
		}
	}
}

// serve counts 100 requests, and reports whether the storefront exists.
func (s *storefront) serve(ctx context.Context) bool {
	var deployment appsv1.Deployment
	if s.cluster.GetInto(ctx, object.NewRef(gvr.Deployment, "shop", "storefront"), &deployment) != nil {
		return false
	}
	s.requests += 100
	if strings.HasSuffix(deployment.Spec.Template.Spec.Containers[0].Image, ":1.2.0") {
		s.errors += 20
	}
	return true
}
