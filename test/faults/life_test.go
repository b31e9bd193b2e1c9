package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

const patience = 4 * time.Minute

// The second version changes one release, drops one release and one object, and deletes a ConfigMap in a migration.
const (
	common = `
secrets: [{name: key, namespace: shop, type: random}]
releases:
- {name: network, chart: demo-network, namespace: network, privileged: true, bootstrap: true}
- {name: lb, chart: demo-app, namespace: shop, dependsOn: [network], removeFirst: true, values: {data: {version: %s}}}
`
	onlyFirst = `- {name: old, chart: demo-app, namespace: shop, dependsOn: [network]}
objects: [{name: extra, namespace: shop, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}]}]
`
	migration = "version: 2.0.0\nup: [{delete: {apiVersion: v1, kind: ConfigMap, namespace: default, name: canary}}]\n"
)

// publish stores both versions of a small platform, and returns its name.
func publish(t *testing.T) string {
	engine, err := driver.New(harness.Admin(t), driver.Options{})
	require.NoError(t, err)
	defer engine.Close()
	_, err = engine.Init(t.Context())
	require.NoError(t, err)
	platform := fixture.New()
	for version, files := range map[string]fixture.Files{
		"1.0.0": {"bundles/full.yaml": fmt.Sprintf(common, "one") + onlyFirst},
		"2.0.0": {"bundles/full.yaml": fmt.Sprintf(common, "two"), "migrations/0001-canary.yaml": migration},
	} {
		_, err := engine.Publish(t.Context(), platform.Publish(t, version, files))
		require.NoError(t, err)
	}
	return platform.Name
}

// life is one cluster, from its creation through an upgrade to its deletion.
type life struct {
	*testing.T
	*proxy
	platform, namespace, kubeconfig string
	onAdmin, inside                 *object.Client

	// key is the generated secret as it was first seen.
	key string
}

// A phase is one command of a life.
type phase struct{ name, version string }

var create, upgrade, remove = phase{"create", "1.0.0"}, phase{"upgrade", "2.0.0"}, phase{name: "delete"}

func newLife(t *testing.T, platform string) *life {
	cfg := harness.Admin(t)
	l := &life{T: t, proxy: newProxy(t, cfg), platform: platform, namespace: harness.Namespace(t, cfg), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	require.NoError(t, os.WriteFile(l.kubeconfig, kubeconfigFor(l.admin), 0o600))
	var err error
	l.onAdmin, err = object.NewClient(cfg)
	require.NoError(t, err)
	t.Cleanup(l.onAdmin.Close)
	t.Cleanup(func() {
		if t.Failed() {
			l.inject(nil)
			_, _ = l.run(context.Background(), remove)
		}
	})
	return l
}

// run runs a phase's command through the proxy. Ending ctx kills it with SIGKILL.
func (l *life) run(ctx context.Context, p phase) (output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	args := []string{"apply", "-f", "-"}
	if p == remove {
		args = []string{"delete", "shop", "--yes", "--ignore-not-found"}
	}
	cmd := exec.CommandContext(ctx, harness.Slipway(l), append(args, "--kubeconfig", l.kubeconfig, "-n", l.namespace)...)
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: shop},
  spec: {template: {name: local-hosted, version: 1.0.0}, kubernetesVersion: v1.34.3, nodePools: [{name: general}], register: [ClusterProfile],
  platform: {name: %s, version: %s, delivery: Direct}}}`, l.platform, p.version))
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	err = cmd.Run()
	return out.String(), err
}

// finish runs a phase with no fault, after a run that may have died, and returns the state that it leaves.
func (l *life) finish(p phase) []string {
	l.inject(nil)
	// A dead holder's Lease would cost each run 15 s.
	_, _ = l.onAdmin.Merge(l.Context(), object.NewRef(gvr.Lease, v1.SystemNamespace, "cluster."+l.namespace+".shop"), map[string]any{"spec": map[string]any{"leaseDurationSeconds": 1}})
	replanted := false
	if p != remove {
		l.checkKey()
		if replanted = p == upgrade && l.migrated(); replanted {
			l.plantCanary()
		}
	}
	output, err := l.run(l.Context(), p)
	require.NoError(l, err, "%s:\n%s", p.name, output)
	if p == remove {
		return l.adminState()
	}
	l.checkKey()
	require.NotEmpty(l, l.key)
	if p == create {
		l.plantCanary()
	} else {
		assert.True(l, l.migrated())
		assert.Equal(l, replanted, l.find(gvr.ConfigMap, "default", "canary") != nil, "the migration runs unless it is recorded")
	}
	return append(l.adminState(), l.workloadState()...)
}

func (l *life) find(kind schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	if l.inside == nil && l.clusterConfig() != nil {
		var err error
		l.inside, err = object.NewClient(l.clusterConfig())
		require.NoError(l, err)
		l.Cleanup(l.inside.Close)
	}
	if l.inside == nil {
		return nil
	}
	o, err := l.inside.Get(l.Context(), object.NewRef(kind, namespace, name))
	require.True(l, err == nil || object.IsAbsent(err), "%v", err)
	return o
}

func (l *life) checkKey() {
	if secret := l.find(gvr.Secret, "shop", "key"); secret != nil {
		if l.key == "" {
			l.key = fmt.Sprint(secret.Object["data"])
		}
		assert.Equal(l, l.key, fmt.Sprint(secret.Object["data"]), "the secret was generated again")
	}
}

func (l *life) migrated() bool {
	log := l.find(gvr.ConfigMap, v1.SystemNamespace, "slipway-migrations")
	return log != nil && strings.Contains(fmt.Sprint(log.Object["data"]), `"outcome":"Succeeded"`)
}

func (l *life) plantCanary() {
	l.create(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": "default", "name": "canary"}})
}

func (l *life) create(manifest map[string]any) {
	o := &unstructured.Unstructured{Object: manifest}
	require.NoError(l, l.inside.Do(l.Context(), object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
		_, err := r.Create(ctx, o, metav1.CreateOptions{})
		return err
	}))
}

// everything returns each namespaced object that the server keeps, of the namespaces given.
func (l *life) everything(client *object.Client, namespaces ...string) (all []*unstructured.Unstructured) {
	groups, _ := client.Discovery().ServerPreferredNamespacedResources() // One fault is an API that fails discovery.
	for _, group := range groups {
		for _, resource := range group.APIResources {
			if !slices.Contains(resource.Verbs, "watch") || resource.Kind == "Event" || strings.Contains(group.GroupVersion, ".example.com/") {
				continue
			}
			found, err := client.List(l.Context(), schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind), "", "")
			require.NoError(l, err)
			all = append(all, slices.DeleteFunc(found, func(o *unstructured.Unstructured) bool {
				stock := o.GetName() == "default" || o.GetName() == "kube-root-ca.crt"
				return stock || !slices.Contains(namespaces, o.GetNamespace())
			})...)
		}
	}
	return all
}

// adminState lists the kinds of the cluster's objects, since some of their names are random.
func (l *life) adminState() (state []string) {
	for _, o := range l.everything(l.onAdmin, l.namespace, v1.SystemNamespace) {
		if o.GetNamespace() == l.namespace || strings.Contains(o.GetName(), l.namespace) {
			state = append(state, "admin: "+o.GetKind())
		}
		if o.GetKind() == v1.WorkloadClusterKind && o.GetNamespace() == l.namespace {
			var record v1.WorkloadCluster
			require.NoError(l, object.Into(o, &record))
			state = append(state, fmt.Sprintf("ready %t at %s, %v", record.IsReady(), record.Status.Running.Platform, record.Finalizers))
		}
	}
	slices.Sort(state)
	return state
}

// workloadState lists what the platform made. Helm's history may be longer after a fault, so only its outcome counts.
func (l *life) workloadState() (state []string) {
	for _, o := range l.everything(l.inside, "shop", "network", v1.SystemNamespace) {
		line := object.RefOf(o).String()
		switch labels := o.GetLabels(); {
		case len(o.GetOwnerReferences()) > 0, labels["owner"] == "helm" && !strings.HasPrefix(labels["status"], "pending") && labels["status"] != "deployed":
			continue
		case labels["owner"] == "helm":
			line = "release " + labels["name"] + " is " + labels["status"]
		case o.GetKind() == "ConfigMap" && o.GetNamespace() == "shop":
			line += fmt.Sprint(o.Object["data"])
		case o.GetName() == "slipway-inventory":
			var inventory struct{ Steps, Secrets json.RawMessage }
			text, _, _ := unstructured.NestedString(o.Object, "data", "state.json")
			require.NoError(l, json.Unmarshal([]byte(text), &inventory))
			line += string(inventory.Steps) + string(inventory.Secrets)
		}
		state = append(state, line)
	}
	slices.Sort(state)
	return state
}
