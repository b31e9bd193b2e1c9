package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/workload/migration"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const plain = "objects: [{name: config, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {v: {{ .Platform.Version | quote }}}}]}]\n"

func (r *rig) log() []migration.Entry {
	store, err := statestore.Open[migration.Log](r.t.Context(), r.user, migration.LogName)
	require.NoError(r.t, err)
	return store.Get().Entries
}

func (r *rig) outcomes() (outcomes []migration.Outcome) {
	for _, entry := range r.log() {
		outcomes = append(outcomes, entry.Outcome)
	}
	return outcomes
}

// applyKilledAtEveryWrite lets each run make one write, or more when it only repeats the run before, and loses the
// answer to the last. It returns all the writes.
func (r *rig) applyKilledAtEveryWrite() (all []string) {
	defer func() { r.killAfter = 0 }()
	var previous []string
	for r.killAfter = 1; ; {
		err := r.try()
		all = append(all, r.writes...)
		if err == nil {
			return all
		}
		require.Len(r.t, r.writes, r.killAfter, "the run failed by itself: %v", err)
		require.Less(r.t, len(all), 200, "the runs make no progress: %v", r.writes)
		r.killAfter++
		if !slices.Contains(previous, r.writes[len(r.writes)-1]) {
			r.killAfter = 1
		}
		previous = r.writes
	}
}

const busyMigration = `
version: 1.1.0
up:
- patch:
    apiVersion: v1
    kind: ServiceAccount
    namespace: NS
    name: theirs
    json: [{op: add, path: /secrets/-, value: {name: added}}]
- job: {name: copy, namespace: NS, spec: {template: {spec: {containers: [{name: main, image: example.invalid/copy:1}]}}}}
  if: {apiVersion: v1, kind: ConfigMap, namespace: NS, name: old}
- delete: {apiVersion: v1, kind: ConfigMap, namespace: NS, selector: era=old, where: 'self.metadata.name != "spared"'}
- delete: {apiVersion: v1, kind: ServiceAccount, namespace: NS, name: theirs}
  if: {apiVersion: v1, kind: ConfigMap, namespace: NS, name: spared, absent: true}
- delete: {apiVersion: unserved.example.com/v1, kind: Nothing, name: x}
down:
- apply: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: NS}}]}
`

func TestKilledMigrationIsSafeToRunAgain(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	const secret = "secrets: [{name: key, namespace: NS}]\n"
	r.publish("1.0.0", plain+secret)
	first := r.in.Platform
	count := func(writes []string, text string) int { r.writes = writes; return r.countWrites(text) }
	assert.Equal(t, 1, count(r.applyKilledAtEveryWrite(), "POST /api/v1/namespaces/NS/secrets"), "the secret is generated once")
	r.create(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: theirs, namespace: NS}, secrets: [{name: had}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: NS, labels: {era: old}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: spared, namespace: NS, labels: {era: old}}}`)

	r.publish("1.1.0", plain+secret, "migrations/0001-busy.yaml", busyMigration)
	second := r.in.Platform
	assert.Len(t, r.plan()["migration:0001-busy"], 6)
	assert.Equal(t, 1, count(r.applyKilledAtEveryWrite(), "/jobs/copy"), "the Job is made once")
	r.await(object.NewRef(gvr.ServiceAccount, r.ns, "theirs"), `self.secrets.map(s, s.name) == ["had", "added"]`)
	assert.Nil(t, r.get(r.configMap("old")))
	assert.NotNil(t, r.get(r.configMap("spared")))
	assert.Equal(t, []migration.Outcome{migration.Succeeded}, r.outcomes())
	r.requireNoChange()

	r.publish("1.2.0", plain+secret, "migrations/0001-busy.yaml", busyMigration+"# edited")
	r.requireRefused("0001-busy", "edited", r.log()[0].Checksum)

	r.use(first)
	r.in.Downgrade = true
	down := r.plan()["migration:0001-busy:down"]
	require.Len(t, down, 2)
	assert.Empty(t, down[1].Diff, "a down may hold secrets that have been rotated since")
	r.applyKilledAtEveryWrite()
	assert.NotNil(t, r.get(r.configMap("old")))
	assert.Empty(t, r.log())
	assert.Nil(t, r.get(object.NewRef(gvr.Secret, v1.SystemNamespace, "slipway-migration-0001")))

	earlier := r.get(r.job("copy")).GetUID()
	r.use(second)
	r.apply()
	r.requireOrder("migration:0001-busy", "config")
	assert.NotEqual(t, earlier, r.get(r.job("copy")).GetUID(), "a migration that was undone runs anew")
}

func TestFailedMigrationIsStoredAndHoldsBackTheUpgrade(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", plain)
	first := r.in.Platform
	r.apply()
	const failing = "version: 1.1.0\nup: [{job: {name: copy, namespace: NS, spec: {backoffLimit: 0, template: {spec: {containers: [{name: main, image: example.invalid/copy:broken}]}}}}}]"
	r.publish("1.1.0", plain, "migrations/0001-copy.yaml", failing, "migrations/0002-later.yaml", marker("1.1.0", "later"))
	require.ErrorContains(t, r.try(), "migration:0001-copy: action 1")
	assert.Equal(t, []migration.Outcome{migration.Failed}, r.outcomes())
	assert.Contains(t, r.log()[0].Error, "Job "+r.ns+"/copy")
	assert.Equal(t, "1.0.0", r.field(r.configMap("config"), "data", "v"))
	assert.ErrorContains(t, CanRollBack(r.in.Platform, first), "0001-copy has no down")

	r.in.Only = []string{"config"}
	r.requireRefused("must follow migration:0002-later")
	r.in.Only = nil

	r.use(first)
	r.spec().Allow = []v1.Consent{v1.AllowDowngrade}
	r.requireRefused("0001-copy has no down")

	r.publish("1.1.1", plain, "migrations/0001-copy.yaml", strings.Replace(failing, "broken", "1", 1), "migrations/0002-later.yaml", marker("1.1.0", "later"))
	r.apply()
	assert.Equal(t, []migration.Outcome{migration.Succeeded, migration.Succeeded}, r.outcomes())

	r.delete(object.NewRef(gvr.ConfigMap, v1.SystemNamespace, migration.LogName))
	r.requireRefused(migration.LogName, "missing")
}

func TestClusterWithAStepThatNeverSucceededStillMigrates(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	const never = "waits: [{name: never, namespace: NS, deployment: never, timeout: 100ms}]\n"
	r.publish("1.0.0", plain+never+"releases: [{name: db, chart: demo-app, namespace: NS}]")
	first := r.in.Platform
	require.ErrorContains(t, r.try(), "never")

	migrations := []string{"migrations/0001-mark.yaml", marker("1.1.0", "mark"), "migrations/0002-forget.yaml", "version: 1.1.0\nup: [{forget: {name: db, namespace: NS}}]"}
	r.publish("1.1.0", plain+never, migrations...)
	second := r.in.Platform
	require.ErrorContains(t, r.try(), "never")
	r.requireOrder("migration:0001-mark", "migration:0002-forget", "config")
	r.use(first)
	r.requireRefused("0002-forget has no down")

	r.delete(r.configMap("mark"))
	r.use(second)
	require.ErrorContains(t, r.try(), "never")
	r.publish("1.1.1", plain, migrations...)
	r.apply()
	assert.Nil(t, r.get(r.configMap("mark")), "a migration runs once")
	assert.NotNil(t, r.get(r.deployment("db")), "a forgotten release is not pruned")
}

func TestUnfinishedInstallCanGetPastAMigrationThatItDoesNotNeed(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", "waits: [{name: never, namespace: NS, deployment: never, timeout: 100ms}]")
	require.ErrorContains(t, r.try(), "never")
	r.publish("1.1.0", plain, "migrations/0001-mark.yaml", strings.ReplaceAll(marker("1.1.0", "mark"), "NS", "NS-never-made"))
	require.ErrorContains(t, r.try(), "set spec.platform.adoptedVersion to 1.1.0")
	r.spec().Platform.AdoptedVersion, r.spec().Allow = "1.1.0", []v1.Consent{v1.AllowAdopt}
	r.apply()
	assert.Equal(t, []migration.Outcome{migration.Skipped}, r.outcomes())
}

func TestWhatAMigrationAppliesIsNotPrunedWithTheStepThatHadIt(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", plain)
	r.apply()
	migrations := []string{"migrations/0001-keep.yaml", marker("1.1.0", "config")}
	r.publish("1.1.0", "waits: [{name: never, namespace: NS, deployment: never, timeout: 100ms}]", migrations...)
	require.ErrorContains(t, r.try(), "never")
	r.publish("1.1.1", "waits: [{name: any, namespace: default}]", migrations...)
	r.apply()
	r.requireNoChange()
	assert.NotNil(t, r.get(r.configMap("config")))
}

func TestMigrationThatRunsAgainDowngradesNoCRD(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	group := r.ns + ".example.com"
	files := []string{"files/old.yaml", releasetest.CRD(group, "size"), "migrations/0001-crd.yaml", "version: 1.1.0\nup: [{apply: {files: [files/old.yaml]}}]\ndown: []"}
	r.publish("1.2.0", "objects: [{name: crd, files: [files/new.yaml]}]", append(files, "files/new.yaml", releasetest.CRD(group, "size", "colour"))...)
	r.apply()
	r.in.Downgrade = true
	r.publish("1.0.0", plain)
	r.apply()
	r.publish("1.1.0", plain, files...)
	r.apply()
	assert.Equal(t, []migration.Outcome{migration.Succeeded}, r.outcomes())
	assert.Contains(t, fmt.Sprint(r.get(object.NewRef(gvr.CRD, "", "widgets."+group)).Object["spec"]), "colour")
}

func TestNewClusterSkipsMigrationsAndStoresTheirDowns(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.1.0", plain, "migrations/0001-mark.yaml", marker("1.1.0", "mark"))
	r.apply()
	assert.Nil(t, r.get(r.configMap("mark")))
	assert.Equal(t, []migration.Outcome{migration.Skipped}, r.outcomes())

	r.publish("2.0.0", plain, "platform.yaml", "upgradeFrom: '>= 1.5'\nkubernetes: '>= 1.40'")
	r.requireRefused("upgrades from >= 1.5", "runs on Kubernetes >= 1.40")

	r.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: mark, namespace: NS}}")
	r.publish("1.0.1", plain)
	r.in.Downgrade = true
	r.apply()
	r.requireOrder("migration:0001-mark:down", "config")
	assert.Nil(t, r.get(r.configMap("mark")))
}

func TestMigrationForgetsAReleaseAndKeepsWhatItMade(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publish("1.0.0", plain+"releases: [{name: db, chart: demo-app, namespace: NS}]")
		r.apply()
		pods := r.pods()
		r.publish("1.1.0", plain, "migrations/0001-forget.yaml", "version: 1.1.0\nup: [{forget: {name: db, namespace: elsewhere}}]")
		r.requireRefused("0001-forget", "would be uninstalled", "namespace: NS and releaseName: db")

		r.publish("1.1.1", plain, "migrations/0001-forget.yaml", "version: 1.1.0\nup: [{forget: {name: db, namespace: elsewhere}}]",
			"migrations/0002-forget-here.yaml", "version: 1.1.1\nup: [{forget: {name: db, namespace: NS}}]")
		r.spec().Holds = []v1.Hold{{Step: "db"}}
		r.requireRefused("0002-forget-here", "on hold")

		r.spec().Holds = nil
		r.apply()
		assert.NotNil(t, r.get(r.deployment("db")))
		assert.Equal(t, pods, r.pods())
		assert.Nil(t, r.get(r.helmRelease("db")))
		assert.Nil(t, r.get(r.secret("sh.helm.release.v1.db.v1")))
		r.requireNoChange()
	})
}

func TestMigrationClearsTheWayForAnImmutableChange(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	frozen := strings.Replace(plain, " data:", " immutable: true, data:", 1)
	r.publish("1.0.0", frozen)
	r.apply()
	r.publish("1.1.0", frozen)
	r.requireRefused("immutable")
	r.publish("1.2.0", frozen, "migrations/0001-thaw.yaml", "version: 1.2.0\nup: [{delete: {apiVersion: v1, kind: ConfigMap, namespace: NS, name: config}}]")
	r.apply()
	assert.Equal(t, "1.2.0", r.field(r.configMap("config"), "data", "v"))
}

func TestFluxDoesNotUndoAMigration(t *testing.T) {
	r := newRig(t, v1.DeliveryFlux)
	r.publish("1.0.0", pair)
	r.apply()
	r.publish("1.1.0", pair, "migrations/0001-recreate.yaml", `
version: 1.1.0
up:
- delete: {apiVersion: apps/v1, kind: Deployment, namespace: NS, name: db}
- if: {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, namespace: NS, name: db, where: self.spec.suspend}
  apply: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: db-was-suspended, namespace: NS}}]}
- if: {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, namespace: NS, name: web, where: self.spec.suspend}
  apply: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: web-was-suspended, namespace: NS}}]}
`)
	r.setValues(`{"v": "next"}`)
	r.apply()
	assert.NotNil(t, r.get(r.configMap("db-was-suspended")))
	assert.Nil(t, r.get(r.configMap("web-was-suspended")))
	assert.NotNil(t, r.get(r.deployment("db")))
	assert.False(t, r.suspended("db"))
}

func TestAKilledActionGoesOnThoughItUndidItsOwnCondition(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", plain)
	r.apply()
	r.publish("1.1.0", plain, "migrations/0001-pair.yaml", `
version: 1.1.0
up:
- if: {apiVersion: v1, kind: ConfigMap, namespace: NS, name: first, absent: true}
  apply:
    manifests:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: first, namespace: NS}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: second, namespace: NS}}
- if: {apiVersion: v1, kind: ConfigMap, namespace: NS, name: first, absent: true}
  delete: {apiVersion: v1, kind: ConfigMap, namespace: NS, name: second}
`)
	r.applyKilledAtEveryWrite()
	assert.NotNil(t, r.get(r.configMap("second")))
	assert.Equal(t, []migration.Outcome{migration.Succeeded}, r.outcomes())
}
