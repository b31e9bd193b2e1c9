package faults

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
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

const waitTimeout = 4 * time.Minute

// The second version changes one release and the agent's image, drops one release and one object, and deletes a ConfigMap in a
// migration. The third changes that release again, and adds an object that never gets ready.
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
	neverReady = `objects:
- {name: bad, namespace: shop, dependsOn: [lb], timeout: 2s, ready: has(self.data), manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: bad}}]}
`
	agentImage = "agent: {image: 'example.com/slipway:2'}"
	migration  = "version: 2.0.0\nup: [{delete: {apiVersion: v1, kind: ConfigMap, namespace: default, name: canary}}]\n"
)

// publish stores each version of a small platform, and returns its name.
func publish(t *testing.T) string {
	engine, err := driver.New(harness.Admin(t), driver.Options{})
	require.NoError(t, err)
	defer engine.Close()
	_, err = engine.Init(t.Context())
	require.NoError(t, err)
	platform := fixture.New()
	for version, files := range map[string]fixture.Files{
		"1.0.0": {"bundles/full.yaml": fmt.Sprintf(common, "one") + onlyFirst},
		"2.0.0": {"bundles/full.yaml": fmt.Sprintf(common, "two"), "migrations/0001-canary.yaml": migration, "platform.yaml": agentImage},
		"3.0.0": {"bundles/full.yaml": fmt.Sprintf(common, "three") + neverReady, "migrations/0001-canary.yaml": migration, "platform.yaml": agentImage},
	} {
		_, err := engine.Publish(t.Context(), platform.Publish(t, version, files))
		require.NoError(t, err)
	}
	return platform.Name
}

// scenario is one cluster, from its creation through an upgrade to its deletion.
type scenario struct {
	*testing.T
	*proxy
	platform, namespace, kubeconfig string
	onAdmin, client                 *object.Client
	delivery                        v1.Delivery
	// adopted says that the cluster outlasts its record. rollsOut says that the scenario has rollouts, which no other may have meanwhile.
	adopted, rollsOut bool

	// key is the generated secret as it was first seen.
	key string
	// replanted says that the canary was put back once its migration was recorded. It must then stay.
	replanted bool

	connect, firstDelete sync.Once
}

// A phase is one command or edit of a scenario. It has no version if it leaves no record.
type phase struct{ name, version string }

var create, upgrade, remove = phase{"create", "1.0.0"}, phase{"upgrade", "2.0.0"}, phase{name: "delete"}

var phases = []phase{create, upgrade, remove}

func newScenario(t *testing.T, platform string) *scenario {
	cfg := harness.Admin(t)
	sc := &scenario{T: t, platform: platform, namespace: harness.Namespace(t, cfg), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	sc.delivery = v1.DeliveryDirect
	sc.proxy = newProxy(t, cfg, sc.checkCleanedUp)
	require.NoError(t, os.WriteFile(sc.kubeconfig, kubeconfigFor(sc.admin), 0o600))
	var err error
	sc.onAdmin, err = object.NewClient(cfg)
	require.NoError(t, err)
	t.Cleanup(sc.onAdmin.Close)
	t.Cleanup(func() {
		if t.Failed() {
			sc.inject(nil)
			_, _ = sc.run(context.Background(), remove)
		}
	})
	return sc
}

func (sc *scenario) hostedRecord(p phase) string {
	return fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: shop},
  spec: {template: {name: local-hosted, version: 1.0.0}, kubernetesVersion: v1.34.3, nodePools: [{name: general}], register: [ClusterProfile],
  platform: {name: %s, version: %s, delivery: %s}}}`, sc.platform, p.version, sc.delivery)
}

// run runs a phase's command through the proxy. Ending ctx kills it with SIGKILL.
func (sc *scenario) run(ctx context.Context, p phase) (output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	args := []string{"apply", "-f", "-"}
	if p == remove {
		args = []string{"delete", "shop", "--yes", "--ignore-not-found"}
	}
	cmd := exec.CommandContext(ctx, harness.Slipway(sc), append(args, "--kubeconfig", sc.kubeconfig, "-n", sc.namespace)...)
	cmd.Stdin = strings.NewReader(sc.hostedRecord(p))
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	err = cmd.Run()
	return out.String(), err
}

func (sc *scenario) mustRun(p phase) {
	output, err := sc.run(sc.Context(), p)
	require.NoError(sc, err, "%s:\n%s", p.name, output)
}

// attempt runs a phase that may fail, but not hang or crash.
func (sc *scenario) attempt(p phase) (succeeded bool) {
	began := time.Now()
	output, err := sc.run(sc.Context(), p)
	if err != nil {
		sc.Logf("%s gave up: %s", p.name, output[max(0, len(output)-400):])
	}
	assert.Less(sc, time.Since(began), waitTimeout, "%s hung", p.name)
	assert.NotContains(sc, output, "panic")
	return err == nil
}

// between notes what a run has left, which the next run must respect.
func (sc *scenario) between(p phase) {
	sc.shortenLeases()
	if p.version == "" {
		return
	}
	sc.checkKey()
	if p == upgrade && !sc.replanted && sc.migrated() {
		require.Nil(sc, sc.find(gvr.ConfigMap, "default", "canary"), "the migration is recorded, but did not run")
		sc.plantCanary()
		sc.replanted = true
	}
}

// owns reports whether an object in the admin cluster is the scenario's. All rollouts share one Lease, under which they claim clusters.
func (sc *scenario) owns(o *unstructured.Unstructured) bool {
	return o.GetNamespace() == sc.namespace || strings.Contains(o.GetName(), sc.namespace) || sc.rollsOut && o.GetName() == "rollouts"
}

// randomSuffix matches the names that end in a part of their owner's ID, or in a digest of it: those of a channel's Rollouts, and of
// Flux's sources. One of its groups has the rest of the name.
var randomSuffix = regexp.MustCompile(`(main-\d+)-\w+|(\w)-[0-9a-f]{12}$`)

// anonymous returns a name or a path as it is in every scenario.
func (sc *scenario) anonymous(name string) string {
	return randomSuffix.ReplaceAllString(strings.ReplaceAll(name, sc.namespace, "NAMESPACE"), "$1$2")
}

// shortenLeases cuts the Leases of a dead holder to 1 s, since each would cost the next run 15 s.
func (sc *scenario) shortenLeases() {
	leases, err := sc.onAdmin.List(sc.Context(), gvr.Lease, v1.SystemNamespace, "")
	require.NoError(sc, err)
	for _, lease := range leases {
		if sc.owns(lease) {
			_, err := sc.onAdmin.Merge(sc.Context(), object.RefOf(lease), map[string]any{"spec": map[string]any{"leaseDurationSeconds": 1}})
			require.NoError(sc, object.IgnoreAbsent(err))
		}
	}
}

// finish runs a phase with no fault, after a run that may have died.
func (sc *scenario) finish(p phase) {
	sc.inject(nil)
	sc.between(p)
	sc.mustRun(p)
	sc.ended(p)
}

// ended checks the secret and the migration once a phase is over.
func (sc *scenario) ended(p phase) {
	if p.version == "" {
		return
	}
	sc.checkKey()
	require.NotEmpty(sc, sc.key)
	if p == create {
		sc.plantCanary()
	} else {
		assert.True(sc, sc.migrated())
		assert.Equal(sc, sc.replanted, sc.find(gvr.ConfigMap, "default", "canary") != nil, "the migration runs unless it is recorded")
	}
}

// checkCleanedUp fails a scenario whose Cluster is deleted with its removeFirst release still in it. Nothing in the end
// state shows that, but on a real cloud it leaves load balancers behind.
func (sc *scenario) checkCleanedUp(r *http.Request) {
	if r.Method != http.MethodDelete || !isWrite(r) || !strings.HasSuffix(r.URL.Path, "/clusters/shop") || sc.Failed() {
		return
	}
	sc.firstDelete.Do(func() {
		_, err := sc.inside().Get(sc.Context(), object.NewRef(gvr.ConfigMap, "shop", "lb"))
		assert.True(sc, object.IsAbsent(err), "the Cluster was deleted before its removeFirst release (error: %v)", err)
	})
}

// inside returns a client that bypasses the proxy, or nil if Slipway has not yet asked for the cluster's kubeconfig.
func (sc *scenario) inside() *object.Client {
	if sc.clusterConfig() == nil {
		return nil
	}
	sc.connect.Do(func() {
		var err error
		sc.client, err = object.NewClient(sc.clusterConfig())
		if assert.NoError(sc, err) {
			sc.Cleanup(sc.client.Close)
		}
	})
	return sc.client
}

func (sc *scenario) find(kind schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	if sc.inside() == nil {
		return nil
	}
	o, err := sc.inside().Get(sc.Context(), object.NewRef(kind, namespace, name))
	require.True(sc, err == nil || object.IsAbsent(err), "%v", err)
	return o
}

func (sc *scenario) checkKey() {
	var key string
	if secret := sc.find(gvr.Secret, "shop", "key"); secret != nil {
		key = fmt.Sprint(secret.Object["data"])
	}
	sc.key = cmp.Or(sc.key, key)
	assert.Equal(sc, sc.key, key, "the secret was lost or generated again")
}

func (sc *scenario) migrated() bool {
	log := sc.find(gvr.ConfigMap, v1.SystemNamespace, "slipway-migrations")
	return log != nil && strings.Contains(fmt.Sprint(log.Object["data"]), `"outcome":"Succeeded"`)
}

func (sc *scenario) plantCanary() {
	require.NoError(sc, sc.create(sc.inside(), map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": "default", "name": "canary"}}))
}

func (sc *scenario) create(client *object.Client, manifest map[string]any) error {
	o := &unstructured.Unstructured{Object: manifest}
	return client.Do(sc.Context(), object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
		_, err := r.Create(ctx, o, metav1.CreateOptions{})
		return err
	})
}
