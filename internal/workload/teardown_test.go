package workload

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/workload/cleanup"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	loadBalancer = "{apiVersion: v1, kind: Service, metadata: {name: edge, namespace: NS}, spec: {type: LoadBalancer, ports: [{port: 80}]}}"
	claim        = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
)

// teardown lifts the admission policy afterwards, since the cluster serves other tests.
func (r *rig) teardown(deadline time.Duration, deleteVolumes bool) error {
	r.t.Cleanup(func() {
		for _, kind := range []string{"ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"} {
			r.delete(object.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: kind, Name: "slipway-teardown"})
		}
		require.Eventually(r.t, func() bool { return r.tryLoadBalancer() == nil }, testTimeout, poll)
	})
	return r.session(func(ctx context.Context, client *object.Client) error {
		ctx, cancel := context.WithTimeout(ctx, deadline)
		defer cancel()
		return Teardown(ctx, client, TeardownOptions{ID: r.in.ID, DeleteVolumes: deleteVolumes})
	})
}

func (r *rig) tryLoadBalancer() error {
	services, err := r.user.Resource(object.NewRef(gvr.Service, r.ns, ""))
	if err == nil {
		_, err = services.Create(context.Background(), r.parse(loadBalancer)[0], metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	return err
}

func TestLoadBalancersGoAndVolumesAreListed(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publish("1.0.0", `
releases:
- {name: edge, chart: edge, namespace: NS, interval: 1s, driftDetection: {mode: enabled}}
- {name: operator, chart: demo-app, namespace: NS, removeFirst: true}
- {name: between, chart: demo-app, namespace: NS, dependsOn: [operator]}
objects: [{name: tenant, namespace: NS, removeFirst: true, dependsOn: [between], manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: tenant}}]}]
`, "charts/edge/Chart.yaml", "{apiVersion: v2, name: edge, version: 1.0.0}", "charts/edge/templates/service.yaml", loadBalancer)
		r.apply()
		r.create(claim)

		require.NoError(t, r.teardown(testTimeout, false))
		r.requireOrder("remove:tenant", "remove:operator", "cleanup:freeze", "cleanup:loadbalancers")
		assert.Nil(t, r.get(r.configMap("tenant")))
		assert.Nil(t, r.get(r.deployment("operator")))
		assert.NotNil(t, r.get(r.deployment("between")))
		assert.Nil(t, r.get(object.NewRef(gvr.Service, r.ns, "edge")))
		assert.True(t, !r.underFlux() || r.suspended("edge"))
		assert.ErrorContains(t, r.tryLoadBalancer(), "Slipway is deleting this cluster")
		left, err := cleanup.Inspect(t.Context(), r.user)
		require.NoError(t, err)
		assert.Contains(t, strings.Join(left.Lines(), "\n"), r.ns+"/data")
		assert.Nil(t, r.get(object.NewRef(gvr.PersistentVolumeClaim, r.ns, "data")).GetDeletionTimestamp())
	})
}

func TestStuckStepDoesNotKeepLoadBalancers(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", "objects: [{name: stuck, namespace: NS, removeFirst: true, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: stuck, finalizers: [example.com/never]}}]}]")
	r.apply()
	r.create(loadBalancer)
	defer r.patch(r.configMap("stuck"), `{"metadata": {"finalizers": null}}`)

	require.ErrorContains(t, r.teardown(12*time.Second, false), "held by finalizer example.com/never")
	assert.Positive(t, r.countWrites("DELETE /api/v1/namespaces/NS/services/edge"))
}

func TestVolumesGoWhenAsked(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.createNamespace()
	r.await(object.NewRef(gvr.ServiceAccount, r.ns, "default"), "true")
	r.create(claim + `
---
{apiVersion: v1, kind: Pod, metadata: {name: db, namespace: NS}, spec: {containers: [{name: main, image: example.invalid/db:1}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}`)
	r.await(object.NewRef(gvr.Pod, r.ns, "db"), `self.status.phase == "Running"`)

	require.NoError(t, r.teardown(testTimeout, true))
	assert.Nil(t, r.get(object.NewRef(gvr.PersistentVolumeClaim, r.ns, "data")))
	assert.Equal(t, graph.Event{Step: "cleanup:volumes", State: graph.Ready}, r.event("cleanup:volumes"))
}
