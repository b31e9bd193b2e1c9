package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

const sandboxGroup = "infrastructure.sandbox.slipway.dev"

const (
	webService = `{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`
	webIngress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: default},
  spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}`
	webGateway = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: web, namespace: default}}`
	gatewayCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: gateways.gateway.networking.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, a stand-in"}},
  spec: {group: gateway.networking.k8s.io, scope: Namespaced, names: {kind: Gateway, plural: gateways},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	ordersClaim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: orders, namespace: default},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	// ordersVolume takes the volume's source.
	ordersVolume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: orders},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, persistentVolumeReclaimPolicy: Retain, %s}}`
)

// requireDeletionWaits runs a delete of "shop" that must fail, leave the Cluster alone, and say why, also on the record.
func (u *team) requireDeletionWaits(flags string, reasons ...string) {
	u.t.Helper()
	out := u.try("", append([]string{"delete", "shop", "--yes"}, strings.Fields(flags)...)...)
	require.Equal(u.t, 1, out.code, out.stderr)
	require.Nil(u.t, mustGet(u.t, u.admin, object.NewRef(capiClusterKind, u.namespace, "shop")).GetDeletionTimestamp())
	ready := meta.FindStatusCondition(u.record("shop").Status.Conditions, v1.ConditionReady)
	for _, reason := range reasons {
		assert.Contains(u.t, out.stderr, reason)
		assert.Contains(u.t, ready.Message, reason)
	}
}

// takeLeftovers returns the stored lists of what a record of the team left behind, and deletes them.
func (u *team) takeLeftovers(name string) (text string) {
	u.t.Helper()
	lists, err := u.admin.List(u.t.Context(), gvr.ConfigMap, v1.SystemNamespace, v1.LeftoversLabel)
	require.NoError(u.t, err)
	for _, list := range lists {
		data, _, _ := unstructured.NestedStringMap(list.Object, "data")
		if data["record"] == u.namespace+"/"+name {
			text += data["leftovers"]
			require.NoError(u.t, kubectlDelete(u.t, u.admin, object.RefOf(list)))
		}
	}
	return text
}

func setFinalizers(t *testing.T, client *object.Client, ref object.Ref, finalizers ...string) {
	t.Helper()
	_, err := client.Merge(t.Context(), ref, map[string]any{"metadata": map[string]any{"finalizers": finalizers}})
	require.NoError(t, err)
}

// newTeamWithoutControllers returns a team whose admin cluster has Cluster API's kinds and none of its controllers.
func newTeamWithoutControllers(t *testing.T) *team {
	bare, shared := harness.NewCluster(t, harness.ClusterOptions{APIOnly: true}), clientFor(t, harness.Admin(t))
	u := newTeamOn(t, bare.Config, bare.Kubeconfig)
	for _, name := range []string{"clusters.cluster.x-k8s.io", "machines.cluster.x-k8s.io", "machinesets.cluster.x-k8s.io",
		"machinedeployments.cluster.x-k8s.io", "localclusters." + sandboxGroup, "localcontrolplanes." + sandboxGroup} {
		crd := mustGet(t, shared, object.NewRef(gvr.CRD, "", name))
		unstructured.RemoveNestedField(crd.Object, "spec", "conversion")
		change, err := u.admin.Apply(t.Context(), crd, object.Owner{ID: "test"})
		require.NoError(t, err)
		require.NoError(t, u.admin.WaitReady(t.Context(), change.Object))
	}
	return u
}

// newTeamWithoutProvider returns a team whose record "shop" has a Cluster of the given infrastructure kind. With no
// controller to hold it, the Cluster goes as soon as it is deleted.
func newTeamWithoutProvider(t *testing.T, kind string) *team {
	u := newTeamWithoutControllers(t)
	u.apply(recordYAML("shop", hostedSpec), "--no-wait")
	_, err := u.admin.Merge(t.Context(), object.NewRef(capiClusterKind, u.namespace, "shop"),
		map[string]any{"spec": map[string]any{"infrastructureRef": map[string]any{"kind": kind}}})
	require.NoError(t, err)
	return u
}

// markInitialized says, as Cluster API would, that the API of "shop" has answered.
func (u *team) markInitialized() {
	_, err := u.admin.Merge(u.t.Context(), object.NewRef(capiClusterKind, u.namespace, "shop"),
		map[string]any{"status": map[string]any{"initialization": map[string]any{"controlPlaneInitialized": true}}}, "status")
	require.NoError(u.t, err)
}

// attachAPI gives "shop" an API server of its own, which stays after the deletion, and returns its client.
func (u *team) attachAPI() *object.Client {
	cluster := harness.NewCluster(u.t, harness.ClusterOptions{APIOnly: true})
	kubeconfig, err := os.ReadFile(cluster.Kubeconfig)
	require.NoError(u.t, err)
	u.putSecret("shop-kubeconfig", corev1.SecretTypeOpaque, map[string]string{"value": string(kubeconfig)})
	return clientFor(u.t, cluster.Config)
}

func TestAClusterThatCannotBeCheckedGoesOnlyWithConsent(t *testing.T) {
	for name, kill := range map[string]func(*team){
		"its API is down": func(u *team) { harness.StopAPI(u.t, u.namespace, "shop") },
		"its API hangs":   func(u *team) { harness.HangAPI(u.t, u.namespace, "shop") },
		"its kubeconfig is gone": func(u *team) {
			// The provider would make the Secret again, so its key goes instead.
			_, err := u.admin.Merge(u.t.Context(), object.NewRef(gvr.Secret, u.namespace, "shop-kubeconfig"), map[string]any{"data": nil})
			require.NoError(u.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newTeam(t)
			u.apply(recordYAML("shop", hostedSpec))
			kill(u)
			for range 2 { // The first failure must not count as done.
				u.requireDeletionWaits("--cleanup-timeout=1s", "until it can be checked", "--skip-cleanup")
			}
			assert.Contains(t, u.slipway("delete", "shop", "--yes", "--cleanup-timeout=1s", "--skip-cleanup").stdout, "could not be checked")
			assert.Contains(t, u.takeLeftovers("shop"), "could not be checked")
			assert.Empty(t, u.remains())
		})
	}
}

func TestAClusterThatNeverAnsweredGoesWithoutConsent(t *testing.T) {
	t.Parallel()
	u := newTeamWithoutProvider(t, "AzureCluster")
	assert.Contains(t, u.slipway("delete", "shop", "--yes").stderr, "never answered")
	assert.Empty(t, u.remains())
}

func TestDeletionWaitsForEachKindOfLoadBalancer(t *testing.T) {
	t.Parallel()
	u := newTeamWithoutProvider(t, "AWSCluster")
	inside := u.attachAPI()
	crd := manifestOf(t, gatewayCRD)
	kubectlCreate(t, inside, crd)
	awaitCheck(t, inside, object.RefOf(crd), object.Ready)
	var held []object.Ref
	for _, manifest := range []string{webService, webIngress, webGateway} {
		o := manifestOf(t, "%s", manifest)
		o.SetFinalizers([]string{"example.com/slow-cloud"})
		_, err := inside.Apply(t.Context(), o, object.Owner{ID: "test"})
		require.NoError(t, err)
		held = append(held, object.RefOf(o))
	}

	deleting := u.command(t.Context(), "", "delete", "shop", "--yes")
	require.NoError(t, deleting.Start())
	await(t, u.admin, object.NewRef(gvr.WorkloadCluster, u.namespace, "shop"),
		"self.status.unfinished.filter(s, has(s.message) && s.message.contains('example.com/slow-cloud')).size() == 3")
	require.NoError(t, deleting.Process.Signal(os.Interrupt))
	require.Error(t, deleting.Wait())
	for _, ref := range held {
		assert.NotNil(t, mustGet(t, inside, ref).GetDeletionTimestamp(), ref)
	}
	for _, manifest := range []string{webService, webIngress, webGateway} {
		another := manifestOf(t, "%s", manifest)
		another.SetName("another")
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := inside.Diff(t.Context(), another, object.Owner{ID: "test"})
			assert.ErrorContains(c, err, "Slipway is deleting this cluster")
		}, waitTimeout, 100*time.Millisecond)
	}

	t.Log("one that remains is enough, and with consent it is listed")
	setFinalizers(t, inside, held[0])
	setFinalizers(t, inside, held[2])
	for range 2 { // The first failure must not count as done.
		u.requireDeletionWaits("--cleanup-timeout=1s", "until its clean-up is done", "--skip-cleanup")
	}
	out := u.slipway("delete", "shop", "--yes", "--cleanup-timeout=1s", "--skip-cleanup")
	for _, listed := range []string{out.stdout, u.takeLeftovers("shop")} {
		assert.Contains(t, listed, "load balancer of Ingress default/web")
		assert.NotContains(t, listed, "load balancer of Service")
	}
}

// The sandbox's provider does not let a cluster go while it has a load balancer, so finishing at all shows the order.
func TestTheOperatorFinishesADeletionOnceItsLoadBalancerGoesAndListsTheVolumes(t *testing.T) {
	f := newFleet(t, 0)
	operator := f.startOperator()
	f.push(fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: shop, labels: {%s: %s}},
  spec: {%s, deletionPolicy: Delete}}`, v1.ShardLabel, f.shard, hostedSpec))
	record := object.NewRef(gvr.WorkloadCluster, f.namespace, "shop")
	await(t, f.admin, record, conditionTrue(v1.ConditionReady))
	inside, service, claim := f.inside("shop"), manifestOf(t, webService), manifestOf(t, ordersClaim)
	service.SetFinalizers([]string{"example.com/slow-cloud"})
	kubectlCreate(t, inside, service)
	kubectlCreate(t, inside, claim)
	await(t, inside, object.RefOf(claim), "self.status.phase == 'Bound'")

	require.NoError(t, kubectlDelete(t, f.admin, record))
	await(t, f.admin, record, "self.status.conditions.exists(c, c.type == 'Ready' && c.message.contains('example.com/slow-cloud'))")
	require.Nil(t, mustGet(t, f.admin, object.NewRef(capiClusterKind, f.namespace, "shop")).GetDeletionTimestamp())
	setFinalizers(t, inside, object.RefOf(service))
	awaitCheck(t, f.admin, record, object.Gone)

	const volume = "of claim default/orders"
	assert.Contains(t, operator.logged(), volume)
	assert.Contains(t, f.takeLeftovers("shop"), volume)
	events, err := f.admin.List(t.Context(), gvr.Event, f.namespace, "")
	require.NoError(t, err)
	text, err := json.Marshal(events)
	require.NoError(t, err)
	assert.Contains(t, string(text), volume)
}

func TestLoadBalancersGoFirstAndVolumesAreLeftAndListed(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	u.apply(recordYAML("shop", hostedSpec))
	inside, service, claim := u.inside("shop"), manifestOf(t, webService), manifestOf(t, ordersClaim)
	kubectlCreate(t, inside, service)
	kubectlCreate(t, inside, claim)
	await(t, inside, object.RefOf(service), "size(self.metadata.finalizers) > 0")
	await(t, inside, object.RefOf(claim), "self.status.phase == 'Bound'")

	assert.Contains(t, u.slipway("delete", "shop", "--yes").stdout, "of claim default/orders")
	assert.Regexp(t, `^volume \S+ \(\S+\) of claim default/orders\n$`, u.takeLeftovers("shop"))
	assert.Empty(t, u.remains())
}

func TestVolumesThatWouldGoWithTheClusterNeedConsent(t *testing.T) {
	for _, c := range []struct{ kind, source, reason string }{
		{"AzureCluster", "csi: {driver: disk.csi.azure.com, volumeHandle: disk-1}", "resource group"},
		{"AWSCluster", "hostPath: {path: /data}", "on its machines"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			t.Parallel()
			u := newTeamWithoutProvider(t, c.kind)
			inside, service := u.attachAPI(), manifestOf(t, webService)
			kubectlCreate(t, inside, service)
			kubectlCreate(t, inside, manifestOf(t, ordersVolume, c.source))

			for _, flags := range []string{"", "--skip-cleanup"} {
				u.requireDeletionWaits(flags, c.reason, "volume orders", "--delete-volumes")
			}
			assert.Nil(t, mustGet(t, inside, object.RefOf(service)).GetDeletionTimestamp(), "a refusal leaves the cluster serving")
			assert.Contains(t, u.slipway("delete", "shop", "--yes", "--delete-volumes").stdout, "unless it is destroyed with the cluster")
		})
	}
}

func TestAnAzureClusterThatCannotBeCheckedNeedsBothConsents(t *testing.T) {
	t.Parallel()
	u := newTeamWithoutProvider(t, "AzureManagedCluster")
	u.markInitialized()
	u.requireDeletionWaits("--cleanup-timeout=1s --skip-cleanup", "resource group", "--delete-volumes")
	u.slipway("delete", "shop", "--yes", "--cleanup-timeout=1s", "--delete-volumes")
	assert.Contains(t, u.takeLeftovers("shop"), "could not be checked")
}
