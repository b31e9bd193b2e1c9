package readiness_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/format/envsubst"
	"slipway.dev/slipway/pkg/templates"
)

func healthyWith(t *testing.T, values map[string]string) readiness.Snapshot {
	parsed, err := envsubst.Parse("healthy", healthy)
	require.NoError(t, err)
	o, err := parsed.Objects(values)
	require.NoError(t, err)
	return readiness.Snapshot{Cluster: o[0], Infrastructure: o[1], ControlPlane: o[2], Deployments: o[3:4], Sets: o[4:5], Machines: o[5:6], Pools: o[6:]}
}

func TestAPoolThatTheAutoscalerIsResizingIsReady(t *testing.T) {
	now := time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
	// A letter is a machine: r is ready, b is booting, g is going, and s has long been unhealthy.
	for name, c := range map[string]struct {
		minSize, machines, template string
		newSet, ready               bool
	}{
		"scaling up":             {minSize: "1", machines: "rb", ready: true},
		"scaling down":           {minSize: "1", machines: "rg", ready: true},
		"scaling up from none":   {minSize: "0", machines: "b", ready: true},
		"a pool of a fixed size": {machines: "rb"},
		"below its minimum":      {minSize: "2", machines: "rb"},
		"an unhealthy machine":   {minSize: "1", machines: "rs"},
		"machines to replace":    {minSize: "0", machines: "r", template: "two"},
		"an unproved image":      {minSize: "0", machines: "b", newSet: true},
	} {
		s := healthyWith(t, map[string]string{"TEMPLATE": c.template})
		pool := s.Deployments[0]
		pool.SetAnnotations(map[string]string{contract.MinSizeAnnotation: c.minSize})
		contract.Field(pool, "spec").(map[string]any)["replicas"] = int64(len(c.machines) - strings.Count(c.machines, "g"))
		if c.newSet {
			s.Sets[0].SetCreationTimestamp(metav1.NewTime(now))
		}
		s.Machines = nil
		for _, kind := range c.machines {
			m := healthyWith(t, map[string]string{"NODE": map[rune]string{'b': "False", 's': "False"}[kind]}).Machines[0]
			switch kind {
			case 'b':
				m.SetCreationTimestamp(metav1.NewTime(now.Add(-3 * time.Minute)))
			case 'g':
				m.SetDeletionTimestamp(new(metav1.NewTime(now)))
			}
			s.Machines = append(s.Machines, m)
		}
		waiting := readiness.Cluster(s, readiness.Goal{Workers: []contract.Link{contract.LinkTo(pool)}, Ready: true, Now: now})
		assert.Equal(t, c.ready, waiting == "", fmt.Sprint(name, ": ", waiting))
	}
}

func TestAV1beta1MachinePoolIsNotReadyWhileItsMachinesAreBehind(t *testing.T) {
	for running, want := range map[string]string{
		"v1.32.9-eks-1": "MachinePool mp: 2 of 2 machines ready (some still run v1.32.9-eks-1)", "v1.33.2-eks-1": "", "": "",
	} {
		s := healthyWith(t, nil)
		contract.Field(s.Pools[0], "spec").(map[string]any)["template"] = map[string]any{"spec": map[string]any{"version": "v1.33.5"}}
		s.Machines[0].SetOwnerReferences([]metav1.OwnerReference{{Kind: contract.MachinePool, Name: "mp"}})
		s.Machines[0].Object["spec"] = map[string]any{"version": running}
		assert.Equal(t, want, readiness.Cluster(s, readiness.Goal{Workers: []contract.Link{contract.LinkTo(s.Pools[0])}, Ready: true}))
	}
}

// changedPool returns a healthy cluster whose pool's infrastructure was changed at noon, and has the given status.
func changedPool(t *testing.T, status string) readiness.Snapshot {
	parts, err := templates.Objects("part", `{apiVersion: example.com/v1, kind: CloudPool, status: {`+status+`},
  metadata: {name: mp, generation: 2, managedFields: [{manager: slipway, time: "2026-01-05T12:00:00Z"}, {manager: provider, time: "2026-01-05T12:05:00Z"}]}}`)
	require.NoError(t, err)
	s := healthyWith(t, nil)
	contract.Field(s.Pools[0], "spec").(map[string]any)["template"] = map[string]any{"spec": map[string]any{
		"infrastructureRef": map[string]any{"apiGroup": "example.com", "kind": "CloudPool", "name": "mp"},
	}}
	s.Parts = map[contract.Link]contract.Object{contract.LinkTo(parts[0]): parts[0]}
	return s
}

func TestAMachinePoolsOldHealthDoesNotCount(t *testing.T) {
	noon := time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
	for status, want := range map[string]struct {
		waiting  string
		consider time.Duration
	}{
		"observedGeneration: 2": {},
		"observedGeneration: 1": {waiting: "CloudPool mp: its controller has not seen the change yet"},
		`conditions: [{type: Ready, status: "True", observedGeneration: 1}]`: {waiting: "CloudPool mp: its controller has not seen the change yet"},
		`conditions: [{type: Ready, status: "False", reason: Updating}]`:     {waiting: "CloudPool mp: Updating", consider: 20 * time.Second},
		"ready: true": {consider: 20 * time.Second},
	} {
		s := changedPool(t, status)
		if want.waiting != "" {
			want.waiting = "MachinePool mp: 2 of 2 machines ready (" + want.waiting + ")"
		}
		assert.Equal(t, want.waiting, readiness.Cluster(s, readiness.Goal{Workers: []contract.Link{contract.LinkTo(s.Pools[0])}, Ready: true}), status)
		consider, _ := readiness.GraceLeft(s, noon.Add(10*time.Second))
		assert.Equal(t, want.consider, consider, status)
		consider, _ = readiness.GraceLeft(s, noon.Add(time.Minute))
		assert.Zero(t, consider, status)
	}
}

func TestAChangeThroughAClusterClassGetsTheGracePeriodToo(t *testing.T) {
	s := changedPool(t, "ready: true")
	contract.Maps(contract.Field(s.Parts[contract.Infrastructure(s.Pools[0])], "metadata.managedFields"))[0]["manager"] = "capi-topology"
	consider, _ := readiness.GraceLeft(s, time.Date(2026, 1, 5, 12, 0, 10, 0, time.UTC))
	assert.Equal(t, 20*time.Second, consider)
}

func TestAV1beta2PoolIsReadyByItsNodesAndNotItsInstances(t *testing.T) {
	pool := healthyWith(t, nil).Pools[0]
	assert.Equal(t, 2, readiness.ReadyIn(pool))
	contract.Field(pool, "status").(map[string]any)["deprecated"] = map[string]any{"v1beta1": map[string]any{"readyReplicas": int64(1)}}
	assert.Equal(t, 1, readiness.ReadyIn(pool))
}
