// Package capi installs Cluster API in the admin cluster and runs its three managers as local programs.
package capi

import (
	"context"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/sandbox/internal/manifest"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

//go:embed all:upstream
var upstream embed.FS

// manager is one of Cluster API's programs.
type manager struct {
	// name is also its folder under upstream.
	name, path string
	args       []string
	port       int
}

// Admin is a cluster to install Cluster API in.
type Admin struct {
	Config *rest.Config
	// Kubeconfig is the path of the file that the managers use.
	Kubeconfig string
	// Dir gets their logs. It has the tls.crt and tls.key of their webhooks, which the certificate CA signed.
	Dir string
	CA  []byte
	// Reach returns the host:port at which the API server reaches a port of the host's loopback address.
	Reach func(port int) (string, error)
}

// Managers is Cluster API, installed and ready to be started.
type Managers struct {
	group    *process.Group
	admin    Admin
	managers []manager
}

// Install creates Cluster API's CRDs and webhooks, and the CRD of ClusterProfile.
func Install(ctx context.Context, group *process.Group, admin Admin, found programs.ClusterAPI) (*Managers, error) {
	// ReconcilerRateLimiting must stay on, slow as it is, since it also keeps a controller from acting on a stale cache.
	// Without it, a MachineSet can miss a Machine that it has just made, and delete that Machine's LocalMachine as an orphan.
	const gates, ignition = "--feature-gates=ClusterTopology=true", "--feature-gates=KubeadmBootstrapFormatIgnition=true"
	m := &Managers{group: group, admin: admin, managers: []manager{
		{name: "core", path: found.Core, args: []string{gates}},
		{name: "bootstrap", path: found.Bootstrap, args: []string{ignition}},
		{name: "controlplane", path: found.ControlPlane, args: []string{gates, ignition}},
	}}
	objects, err := manifest.Read(upstream, "upstream/*.yaml")
	if err != nil {
		return nil, err
	}
	for i := range m.managers {
		manager := &m.managers[i]
		manager.port, err = group.Port()
		if err != nil {
			return nil, err
		}
		address, err := admin.Reach(manager.port)
		if err != nil {
			return nil, err
		}
		own, err := manifest.Read(upstream, "upstream/"+manager.name+"/*.yaml")
		if err != nil {
			return nil, err
		}
		if len(own) == 0 {
			return nil, errors.New("this binary was built without Cluster API's manifests; build it with `make sandbox`")
		}
		for _, object := range own {
			if err := Localize(object, "capi-"+manager.name, manager.contracts(), address, admin.CA); err != nil {
				return nil, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
			}
		}
		objects = append(objects, own...)
	}
	return m, manifest.Create(ctx, admin.Config, objects)
}

// Start runs the managers and returns when their webhooks answer. The caller must stop them, after an error too.
func (m *Managers) Start(ctx context.Context) (started []*process.Process, err error) {
	common := append(strings.Fields("--diagnostics-address=0 --health-addr=0 --kube-api-qps=1000 --kube-api-burst=2000 "+
		"--clustercache-client-qps=500 --clustercache-client-burst=1000 "+
		"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields"),
		"--kubeconfig="+m.admin.Kubeconfig, "--webhook-cert-dir="+m.admin.Dir)
	for _, manager := range m.managers {
		p, err := m.group.Start(process.Spec{
			Path: manager.path,
			Args: append(append(manager.args, common...), fmt.Sprint("--webhook-port=", manager.port)),
			Log:  filepath.Join(m.admin.Dir, "capi-"+manager.name+".log"),
		})
		if err != nil {
			return started, err
		}
		started = append(started, p)
	}
	for i, manager := range m.managers {
		err := started[i].Await(ctx, func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", process.Loopback(manager.port))
			if err != nil {
				return err
			}
			return conn.Close()
		})
		if err != nil {
			return started, err
		}
	}
	return started, nil
}

// contracts returns the labels that say which versions of the manager's kinds keep each of Cluster API's contracts.
func (m manager) contracts() map[string]string {
	if m.name == "core" {
		return nil
	}
	return map[string]string{"cluster.x-k8s.io/v1beta1": "v1beta1", "cluster.x-k8s.io/v1beta2": "v1beta2"}
}

// Localize patches a provider's CRD or webhook configuration as its kustomizations would, except that webhooks get a URL in
// place of a Service.
func Localize(object *unstructured.Unstructured, provider string, contracts map[string]string, address string, ca []byte) error {
	clientConfig := func(path string) map[string]any {
		return map[string]any{"url": "https://" + address + path, "caBundle": base64.StdEncoding.EncodeToString(ca)}
	}
	if object.GetKind() == "CustomResourceDefinition" {
		// `clusterctl move` looks only at kinds with this label, which `clusterctl init` adds.
		object.SetLabels(labels.Merge(contracts, labels.Set{"clusterctl.cluster.x-k8s.io": ""}))
		return unstructured.SetNestedMap(object.Object, map[string]any{
			"strategy": "Webhook",
			"webhook":  map[string]any{"conversionReviewVersions": []any{"v1"}, "clientConfig": clientConfig("/convert")},
		}, "spec", "conversion")
	}

	object.SetName(provider + "-" + object.GetName())
	webhooks, _, err := unstructured.NestedSlice(object.Object, "webhooks")
	if err != nil {
		return err
	}
	for _, item := range webhooks {
		webhook := item.(map[string]any)
		path, _, err := unstructured.NestedString(webhook, "clientConfig", "service", "path")
		if err != nil {
			return err
		}
		webhook["clientConfig"] = clientConfig(path)
		// The managers share a few cores with all the clusters, and can be slow to answer.
		webhook["timeoutSeconds"] = int64(30)
	}
	return unstructured.SetNestedSlice(object.Object, webhooks, "webhooks")
}
