package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

const networked = `
releases:
- {name: network, chart: demo-network, namespace: NS, bootstrap: true, privileged: true, timeout: {{ .Values.timeout | default "3m" }},
   upgrade: {remediation: {retries: 0, remediateLastFailure: false}},
   values: {image: {{ .Values.image | default "example.invalid/network:1" | quote }}}}
- {name: app, chart: demo-app, namespace: NS-app, dependsOn: [network]}
`

func TestNetworkComesBeforeFluxAndIsRepairedWithoutIt(t *testing.T) {
	r := rigOn(t, harness.NewCluster(t, harness.ClusterOptions{NeedsNetwork: true}), v1.DeliveryFlux)
	r.publish("1.0.0", networked)
	r.apply()
	r.requireOrder("namespace:NS", "network", "flux:install", "handover:network", "app")
	assert.Equal(t, privileged, r.field(object.NewRef(gvr.Namespace, "", r.ns), "metadata", "labels", enforceLabel))
	daemons := object.Ref{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: r.ns, Name: "network"}
	assert.EqualValues(t, 1, r.get(daemons).GetGeneration(), "the handover must restart no pod")
	r.await(r.helmRelease("network"), `self.status.conditions.exists(c, c.type == "Ready" && c.status == "True")`)
	r.requireNoChange()

	r.setValues(`{"image": "example.invalid/network:broken", "timeout": "5s"}`)
	require.Error(t, r.try())
	assert.Equal(t, graph.Blocked, r.event("app").State)
	r.await(object.NewRef(gvr.Deployment, "flux-system", "helm-controller"), `!has(self.status.availableReplicas)`)

	r.setValues(`{"image": "example.invalid/network:2"}`)
	r.apply()
	r.await(daemons, `self.spec.template.spec.containers[0].image == "example.invalid/network:2" && self.status.numberReady == 1`)
	assert.False(t, r.suspended("network"))
}

func TestDependantWaitsForTheNewVersion(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publish("1.0.0", `
releases:
- {name: a, chart: demo-app, namespace: NS, dependsOn: [z], values: {data: {v: {{ .Values.v | quote }}}}}
- name: z
  chart: demo-app
  namespace: NS
  postRenderers:
  - kustomize:
      patches:
      - target: {kind: Deployment}
        patch: |
          {apiVersion: apps/v1, kind: Deployment, metadata: {name: z}, spec: {template: {metadata: {annotations: {sandbox.slipway.dev/startup: {{ .Values.startup }}}}}}}
`)
		r.setValues(`{"v": "old", "startup": "0s"}`)
		r.apply()
		r.setValues(`{"v": "new", "startup": "2s"}`)
		done := make(chan error, 1)
		go func() { done <- r.try() }()
		r.await(r.configMap("a"), `self.data.v == "new"`)
		z := r.get(r.deployment("z"))
		require.NoError(t, <-done)
		ready, state, _ := object.Ready(z)
		assert.True(t, ready && z.GetGeneration() == 2, "a changed while z was at generation %d: %s", z.GetGeneration(), state)
	})
}

func TestChainOfEightHasNoWaitPerLevel(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		var bundle strings.Builder
		bundle.WriteString("releases:\n- {name: r0, chart: demo-app, namespace: NS, bootstrap: true}\n")
		for i := 1; i < 8; i++ {
			fmt.Fprintf(&bundle, "- {name: r%d, chart: demo-app, namespace: NS, dependsOn: [r%d]}\n", i, i-1)
		}
		r.publish("1.0.0", bundle.String())
		r.apply()
		r.requireOrder("r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7")
		// Flux pauses for 30 s only when it finds a dependency that is not ready, and the step's messages would say so.
		for _, e := range r.events {
			assert.NotContains(t, e.Message, "dependency", e.Step)
		}
		// A busy machine slows some levels, where a pause or a poll would slow them all.
		var levels []time.Duration
		for i := 1; i < 8; i++ {
			levels = append(levels, r.readyAt[fmt.Sprint("r", i)].Sub(r.readyAt[fmt.Sprint("r", i-1)]))
		}
		t.Logf("the levels took %v", levels)
		bound := 2 * time.Second
		if r.underFlux() && harness.RealFlux(t) {
			bound += 5 * time.Second // Flux's own controller polls for readiness.
		}
		assert.Less(t, slices.Min(levels), bound)
		assert.Equal(t, 1, r.countWrites("PUT /api/v1/namespaces/slipway-system/configmaps/"+InventoryName), "the inventory is not written per step")
		assert.Equal(t, "1.0.0", r.field(object.NewRef(gvr.ConfigMap, v1.SystemNamespace, ProvenanceName), "data", "platformVersion"))
		r.requireNoChange()
		t.Logf("a run with nothing to change made %d reads", r.reads)
		assert.Less(t, r.reads, 8*20)
	})
}

const pair = `
releases:
- {name: db, chart: demo-app, namespace: NS, values: {data: {v: {{ .Values.v | default "bundle" | quote }}}}}
- {name: web, chart: demo-app, namespace: NS, dependsOn: [db], values: {data: {v: {{ .Values.v | default "bundle" | quote }}}}}
`

func TestHeldStepIsLeftAlone(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publish("1.0.0", pair)
		r.apply()
		require.ErrorContains(t, Hold(t.Context(), r.user, "dbb"), `did you mean "db"`)
		require.NoError(t, Hold(t.Context(), r.user, "db"))
		assert.True(t, !r.underFlux() || r.suspended("db"))

		r.spec().Holds = []v1.Hold{{Step: "db", Reason: "incident 7"}}
		r.patch(r.configMap("db"), `{"data": {"v": "by hand"}}`)
		r.setValues(`{"v": "next"}`)
		r.apply()
		assert.Equal(t, graph.Event{Step: "db", State: graph.Held, Message: "on hold: incident 7"}, r.event("db"))
		assert.Equal(t, "by hand", r.field(r.configMap("db"), "data", "v"))
		assert.Equal(t, "next", r.field(r.configMap("web"), "data", "v"), "dependants go on")
		r.requireNoChange()

		first := r.in.Platform
		r.publish("1.1.0", "releases: [{name: web, chart: demo-app, namespace: NS}]")
		r.apply()
		assert.Equal(t, "by hand", r.field(r.configMap("db"), "data", "v"), "a held step is not pruned")
		assert.Equal(t, graph.Held, r.event("db").State)

		r.use(first)
		r.spec().Holds, r.in.Downgrade = nil, true
		r.apply()
		assert.Equal(t, "next", r.field(r.configMap("db"), "data", "v"))
		assert.True(t, !r.underFlux() || !r.suspended("db"))
	})
}

func TestOnlyRunsTheNamedStepAndPrunesNothing(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", pair+"- {name: old, chart: demo-app, namespace: NS}")
	r.apply()
	r.publish("1.1.0", pair)
	r.setValues(`{"v": "fix"}`)
	r.in.Only = []string{"webb"}
	r.requireRefused(`did you mean "web"`)
	r.in.Only = []string{"machines:apply"}
	r.requireRefused(`there is no step "machines:apply"`)

	r.in.Only = []string{"web"}
	r.apply()
	assert.Equal(t, "fix", r.field(r.configMap("web"), "data", "v"))
	assert.Equal(t, "bundle", r.field(r.configMap("db"), "data", "v"))
	assert.NotNil(t, r.get(r.deployment("old")))
	assert.Equal(t, "1.0.0", r.running())
}

func TestLiftingTheHoldOfADroppedStepIsNoError(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", plain+"releases: [{name: dropped, chart: demo-app, namespace: NS}]")
	r.apply()
	r.spec().Holds = []v1.Hold{{Step: "config"}, {Step: "dropped"}}
	r.publish("1.1.0", strings.Replace(plain, "name: config", "name: renamed", 1))
	r.apply()
	assert.Equal(t, "1.0.0", r.field(r.configMap("config"), "data", "v"), "a hold follows its objects")

	r.spec().Holds, r.in.Only = nil, []string{"config", "dropped", "never-was"}
	r.requireRefused(`there is no step "never-was"`)
	r.in.SkipUnknown = true
	r.apply()
	assert.Equal(t, graph.Skipped, r.event("dropped").State)
	assert.Equal(t, "1.1.0", r.field(r.configMap("config"), "data", "v"))
	assert.NotNil(t, r.get(r.configMap("dropped")))

	r.in.Only = nil
	r.apply()
	assert.Nil(t, r.get(r.configMap("dropped")))
}

func marker(version, name string) string {
	return fmt.Sprintf(`
version: %s
up:
- apply: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: NS}}]}
down:
- delete: {apiVersion: v1, kind: ConfigMap, name: %[2]s, namespace: NS}
`, version, name)
}

func TestInstalledReleasesAreRefusedOrAdopted(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.helmInstall("db", "--set", "data.v=bundle")
		r.await(r.deployment("db"), "self.status.availableReplicas == 1")
		pods := r.pods()
		r.publish("1.2.0", "releases: [{name: db, chart: demo-app, namespace: NS, values: {data: {v: bundle}, replicas: 1}}]\n"+
			"objects: [{name: extra, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {v: new}}]}]",
			"migrations/0001-had.yaml", marker("1.1.0", "had"), "migrations/0002-due.yaml", marker("1.2.0", "due"))
		r.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: extra, namespace: NS}, data: {v: live}}")
		r.requireRefused("NS/db", "ConfigMap NS/extra", "Adopt")

		r.spec().Allow = []v1.Consent{v1.AllowAdopt}
		r.requireRefused("adoptedVersion")

		r.spec().Platform.AdoptedVersion = "1.1.0"
		plan := r.plan()
		assert.NotEmpty(t, plan["db"])
		assert.Contains(t, plan["extra"][0].Diff, "-  v: live")
		r.apply()
		assert.Equal(t, pods, r.pods())
		assert.Nil(t, r.get(r.configMap("had")))
		assert.NotNil(t, r.get(r.configMap("due")))

		r.spec().Allow = nil
		r.requireNoChange()
	})
}

func TestAnotherRecordIsRefusedOrTakesOver(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", pair)
	r.apply()
	r.in.ID, r.in.Record.Name = "second-record", "shop-again"
	r.requireRefused("team/shop", "Adopt")

	r.spec().Allow = []v1.Consent{v1.AllowAdopt}
	r.apply()
	assert.Len(t, r.writes, 2, "only the inventory and the ConfigMap that names the record change")
	assert.Equal(t, []string{"first-record", "second-record"}, []string{r.inventory().Owner, r.inventory().Holder})

	r.spec().Allow, r.in.InventoryWritten = nil, true
	r.delete(object.NewRef(gvr.ConfigMap, v1.SystemNamespace, InventoryName))
	r.requireRefused(InventoryName, "missing")
}

func TestOfTwoRecordsThatFindAClusterNewOnlyOneGetsIt(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", "objects: [{name: config, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: config}}]}]")
	second := r.in
	second.ID = "second-record"
	late, err := Prepare(t.Context(), r.user, second)
	require.NoError(t, err)
	r.apply()
	before := r.inventory()
	_, err = late.SkipCheck().Begin(t.Context())
	require.ErrorContains(t, err, "managed by another record")
	assert.Equal(t, before, r.inventory())
}

func TestPruningGoesDependantsFirstAndKeepsWhatMoved(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publish("1.0.0", pair+`
- {name: cache, chart: demo-app, namespace: NS}
objects:
- name: settings
  namespace: NS
  dependsOn: [web]
  manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: moved}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: NS-made}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  ready: "true"
`)
		r.apply()
		moved, cache := r.get(r.configMap("moved")).GetUID(), r.get(r.deployment("cache")).GetUID()

		r.publish("1.1.0", `
releases: [{name: renamed, releaseName: cache, chart: demo-app, namespace: NS}]
objects: [{name: other, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: moved}}]}]
`)
		assert.Contains(t, r.plan()["prune:settings"], object.Change{Ref: r.configMap("dropped"), Action: object.Delete})
		r.apply()
		r.requireOrder("other", "prune:settings", "prune:web", "prune:db")
		for _, gone := range []object.Ref{r.configMap("dropped"), r.deployment("web"), r.deployment("db"), r.helmRelease("db"), r.helmRelease("cache")} {
			assert.Nil(t, r.get(gone), "%s", gone)
		}
		assert.Equal(t, moved, r.get(r.configMap("moved")).GetUID())
		assert.Equal(t, cache, r.get(r.deployment("cache")).GetUID())
		assert.Nil(t, r.get(object.NewRef(gvr.PersistentVolumeClaim, r.ns, "data")).GetDeletionTimestamp())
		assert.Nil(t, r.get(object.NewRef(gvr.Namespace, "", r.ns+"-made")).GetDeletionTimestamp())
		r.requireNoChange()

		r.spec().Platform, r.in.Platform = nil, nil
		r.requireRefused("EmptyBundle")
		r.spec().Allow = []v1.Consent{v1.AllowEmptyBundle}
		r.apply()
		assert.Nil(t, r.get(r.deployment("cache")))
		r.spec().Allow = nil
		r.requireNoChange()
	})
}

func TestNothingIsPrunedAfterAFailureOrByAnEmptyBundle(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", pair)
	r.apply()

	r.publish("1.1.0", `{{ required "a domain is needed" .Values.domain }}`)
	r.requireRefused("bundles/full.yaml:1", "a domain is needed")

	r.publish("1.2.0", `{{ if .Values.on }}`+pair+`{{ end }}`, "platform.yaml", "setup: '{apiVersion: v1, kind: ConfigMap, metadata: {name: setup, namespace: NS}}'")
	r.requireRefused("renders no steps", "EmptyBundle")

	r.publish("1.3.0", "waits: [{name: never, namespace: NS, deployment: never, timeout: 100ms}]")
	require.ErrorContains(t, r.try(), "timed out waiting for Deployment "+r.ns+"/never")
	assert.NotNil(t, r.get(r.deployment("db")))
	assert.NotNil(t, r.get(r.deployment("web")))
	assert.Equal(t, "1.0.0", r.running())
}

func TestAnotherStorageNamespaceDeletesNothing(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publish("1.0.0", "releases: [{name: db, chart: demo-app, namespace: NS, storageNamespace: NS-old}]")
		r.apply()
		pods := r.pods()
		r.publish("1.1.0", "releases: [{name: db, chart: demo-app, namespace: NS}]")
		r.apply()
		require.NotNil(t, r.get(r.deployment("db")))
		assert.Equal(t, pods, r.pods())
		assert.Nil(t, r.get(object.NewRef(gvr.Secret, r.ns+"-old", "sh.helm.release.v1.db.v1")))
	})
}

func TestHelmKeepsWhatOtherStepsTookOver(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		chart := []string{
			"charts/holder/Chart.yaml", "{apiVersion: v2, name: holder, version: 1.0.0}",
			"charts/holder/templates/all.yaml", `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
{{- if .Values.password }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-password}
stringData: {value: from-the-chart}
{{- end }}
`,
		}
		r.publish("1.0.0", `
releases:
- {name: dropped, chart: holder, namespace: NS, values: {password: true}}
- {name: upgraded, chart: holder, namespace: NS, values: {password: true}}`, chart...)
		r.apply()
		r.publish("1.1.0", `
releases: [{name: upgraded, chart: holder, namespace: NS}]
secrets: [{name: dropped-password, namespace: NS}, {name: upgraded-password, namespace: NS}]
objects: [{name: config, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}}]}]`, chart...)
		r.spec().Allow = []v1.Consent{v1.AllowAdopt}
		r.apply()
		for _, kept := range []object.Ref{r.configMap("dropped"), r.secret("dropped-password"), r.secret("upgraded-password")} {
			assert.NotNil(t, r.get(kept), "%s", kept)
		}
		r.requireNoChange()
	})
}

// sendChartBack installs a chart under one step's name, and then an earlier version of it under another's.
func (r *rig) sendChartBack(from, to string, between ...func()) {
	group := r.ns + ".example.com"
	publish := func(platformVersion, step, chartVersion string, fields ...string) {
		r.publish(platformVersion, "releases: [{name: "+step+", releaseName: widgets, chart: widgets, namespace: NS}]",
			"charts/widgets/Chart.yaml", "{apiVersion: v2, name: widgets, version: "+chartVersion+"}",
			"charts/widgets/crds/crd.yaml", releasetest.CRD(group, fields...),
			"charts/widgets/templates/config.yaml", releasetest.ConfigMap("widgets"))
	}
	publish("1.0.0", from, "2.0.0", "size", "colour")
	r.apply()
	for _, do := range between {
		do()
	}
	publish("1.1.0", to, "1.0.0", "size")
	r.apply()
	assert.Contains(r.t, fmt.Sprint(r.get(object.NewRef(gvr.CRD, "", "widgets."+group)).Object["spec"]), "colour")
	r.requireNoChange()
}

func TestAnEarlierChartInALaterPlatformDowngradesNoCRD(t *testing.T) {
	inBothDeliveries(t, func(_ *testing.T, r *rig) { r.sendChartBack("widgets", "widgets") })
}

func TestAnEarlierChartUnderAnotherStepNameDowngradesNoCRD(t *testing.T) {
	inBothDeliveries(t, func(_ *testing.T, r *rig) { r.sendChartBack("widgets", "renamed") })
}

func TestAdoptingALaterChartDowngradesNoCRD(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.sendChartBack("widgets", "widgets", func() {
			r.delete(object.NewRef(gvr.ConfigMap, v1.SystemNamespace, InventoryName))
			r.spec().Allow = []v1.Consent{v1.AllowAdopt}
		})
		assert.Equal(t, "2.0.0", findStep(r.inventory().Steps, "widgets").HighestChart)
	})
}
