package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// chartFiles returns the pairs of path and text of a chart in a platform's folder. The files are given in the same way.
func chartFiles(name, version string, files ...string) []string {
	all := []string{"charts/" + name + "/Chart.yaml", fmt.Sprintf("{apiVersion: v2, name: %s, version: %s}", name, version)}
	for i := 0; i < len(files); i += 2 {
		all = append(all, "charts/"+name+"/"+files[i], files[i+1])
	}
	return all
}

// chartVersion keeps the tests' charts apart in the sandbox's registry, where a version is pushed only once.
func (r *rig) chartVersion(version string) string { return version + "-" + r.ns }

func (r *rig) publishApp(version, policy string, manifests ...string) {
	r.t.Helper()
	r.publish(version, "releases: [{name: app, chart: app, namespace: NS, "+policy+"}]",
		chartFiles("app", r.chartVersion(version), "templates/all.yaml", strings.Join(manifests, "\n---\n"))...)
}

func (r *rig) crdFields() string {
	return fmt.Sprint(r.get(object.NewRef(gvr.CRD, "", "widgets."+r.ns+".example.com")).Object["spec"])
}

func (r *rig) requireAlive(kind schema.GroupVersionKind, name string) {
	r.t.Helper()
	live := r.get(object.NewRef(kind, r.ns, name))
	require.NotNil(r.t, live, name)
	require.Nil(r.t, live.GetDeletionTimestamp(), name)
	require.Empty(r.t, live.GetOwnerReferences(), name)
}

var failingHook = releasetest.Hook("hook", "post-upgrade", "broken")

func TestFluxAndDirectUndoAFailureWithoutDeletingWhatWasTakenOver(t *testing.T) {
	for _, strategy := range []string{"rollback", "uninstall"} {
		t.Run(strategy, func(t *testing.T) {
			inBothDeliveries(t, func(t *testing.T, r *rig) {
				policy := "upgrade: {remediation: {remediateLastFailure: true, strategy: " + strategy + "}}"
				own, claim, early, late := releasetest.ConfigMap("own"), releasetest.Claim("data"), releasetest.ConfigMap("early"), releasetest.ConfigMap("late")
				r.spec().Allow = []v1.Consent{v1.AllowAdopt, v1.AllowDeleteVolumes}
				r.publishApp("1.0.0", policy+", install: {disableWait: true}", own)
				r.apply()
				r.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: early, namespace: NS}}")
				r.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: late, namespace: NS}}")
				r.publishApp("1.1.0", policy, own, claim, early)
				r.apply()
				r.requireNoChange()

				r.publishApp("1.2.0", policy, own, claim, early, late, releasetest.ConfigMap("new"), failingHook)
				require.ErrorContains(t, r.try(), "upgrade failed")
				r.requireAlive(gvr.ConfigMap, "early")
				r.requireAlive(gvr.ConfigMap, "late")
				r.requireAlive(gvr.PersistentVolumeClaim, "data")
				assert.Nil(t, r.get(r.configMap("new")))
				assert.Equal(t, strategy == "rollback", r.get(r.configMap("own")) != nil)
			})
		})
	}
}

func TestFluxAndDirectKeepACRDThroughARollback(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		const policy = "upgrade: {remediation: {remediateLastFailure: true}}"
		r.publishApp("1.0.0", policy, releasetest.CRD("NS.example.com", "size"))
		r.apply()
		r.publishApp("1.1.0", policy, releasetest.CRD("NS.example.com", "size", "colour"), failingHook)
		require.ErrorContains(t, r.try(), "upgrade failed")
		assert.Contains(t, r.crdFields(), "colour")
	})
}

func TestFluxAndDirectReplaceANewerOrForeignCRDOnlyWithConsent(t *testing.T) {
	for _, folder := range []string{"crds", "templates"} {
		for _, next := range []string{"widgets 1.0.0", "other 3.0.0"} {
			t.Run(folder+" "+next, func(t *testing.T) {
				inBothDeliveries(t, func(t *testing.T, r *rig) {
					publish := func(platform, chart string, fields ...string) {
						name, version, _ := strings.Cut(chart, " ")
						r.publish(platform, "releases: [{name: "+name+", chart: "+name+", namespace: NS}]", chartFiles(name, r.chartVersion(version),
							folder+"/crd.yaml", releasetest.CRD("NS.example.com", fields...), "templates/map.yaml", releasetest.ConfigMap(name))...)
					}
					publish("1.0.0", "widgets 2.0.0", "size", "colour")
					r.apply()
					r.publish("1.1.0", plain)
					r.apply()

					publish("1.2.0", next, "size")
					assert.Contains(t, fmt.Sprint(r.plan()), "add ReplaceCRDs to spec.allow")
					r.apply()
					r.requireNoChange()
					assert.Contains(t, r.crdFields(), "colour")

					r.spec().Allow = []v1.Consent{v1.AllowReplaceCRDs}
					r.apply()
					assert.NotContains(t, r.crdFields(), "colour")
					r.requireNoChange()
				})
			})
		}
	}
}

func TestFluxAndDirectUpgradeTheirOwnCRDAlsoWhenItDropsAField(t *testing.T) {
	for _, folder := range []string{"crds", "templates"} {
		t.Run(folder, func(t *testing.T) {
			inBothDeliveries(t, func(t *testing.T, r *rig) {
				for i, field := range []string{"first", "second", "third"} {
					version := fmt.Sprintf("1.%d.0", i)
					r.publish(version, "releases: [{name: app, chart: app, namespace: NS}]",
						chartFiles("app", r.chartVersion(version), folder+"/crd.yaml", releasetest.CRD("NS.example.com", field))...)
					r.apply()
					assert.Contains(t, r.crdFields(), field)
					if i == 0 { // The first release named no chart on a CRD.
						_, err := r.user.Merge(t.Context(), object.NewRef(gvr.CRD, "", "widgets."+r.ns+".example.com"),
							map[string]any{"metadata": map[string]any{"annotations": map[string]any{"slipway.dev/chart": nil}}})
						require.NoError(t, err)
					}
				}
			})
		})
	}
}

func TestFluxAndDirectLeaveACRDThatSomethingElseInstalled(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.create(releasetest.CRD("NS.example.com", "size", "theirs"))
		for _, version := range []string{"1.0.0", "1.1.0"} {
			r.publish(version, "releases: [{name: app, chart: app, namespace: NS}]",
				chartFiles("app", r.chartVersion(version), "crds/crd.yaml", releasetest.CRD("NS.example.com", "size"))...)
			r.apply()
			assert.Contains(t, r.crdFields(), "theirs")
		}
	})
}

func TestFluxAndDirectMakeANewCRDBelowTheHighestVersion(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publishApp("2.0.0", "", releasetest.CRD("NS.example.com", "size", "colour"))
		r.apply()
		r.in.Downgrade = true
		r.publishApp("1.0.1", "", releasetest.CRD("NS.example.com", "size"), releasetest.CRD("new.NS.example.com", "size"))
		r.apply()
		r.requireNoChange()
		assert.Contains(t, r.crdFields(), "colour")
		assert.NotNil(t, r.get(object.NewRef(gvr.CRD, "", "widgets.new."+r.ns+".example.com")))
	})
}

func statefulSet(replicas int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: %d, podManagementPolicy: Parallel,
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:1"}]} },
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}} }]} }`, replicas)
}

func (r *rig) awaitOwnedClaim(name string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		claim := r.get(object.NewRef(gvr.PersistentVolumeClaim, r.ns, name))
		return claim != nil && len(claim.GetOwnerReferences()) > 0
	}, testTimeout, poll)
}

func TestFluxAndDirectKeepTheClaimsOfAStatefulSet(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publishApp("1.0.0", "", statefulSet(2))
		r.apply()
		r.awaitOwnedClaim("data-db-1")
		r.requireNoChange()

		r.publishApp("1.1.0", "", statefulSet(1))
		r.requireRefused("scaling StatefulSet NS/db from 2 to 1 would delete volume claims", "DeleteVolumes")

		r.publishApp("1.2.0", "", releasetest.ConfigMap("only"))
		if r.underFlux() {
			r.requireRefused("Flux would delete StatefulSet NS/db, and with it PersistentVolumeClaim NS/data-db-0")
			r.publish("1.3.0", plain)
		}
		r.apply()
		assert.Nil(t, r.get(object.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: r.ns, Name: "db"}))
		r.requireAlive(gvr.PersistentVolumeClaim, "data-db-0")
		r.requireAlive(gvr.PersistentVolumeClaim, "data-db-1")
	})
}

func TestObjectsAndMigrationsDeleteNoVolumeWithoutConsent(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", "objects: [{name: db, namespace: NS, manifests: ["+statefulSet(2)+"]}]")
	r.apply()
	r.awaitOwnedClaim("data-db-1")
	r.publish("1.1.0", "objects: [{name: db, namespace: NS, manifests: ["+statefulSet(1)+"]}]")
	r.requireRefused("would delete volume claims")
	r.publish("1.2.0", plain)
	r.apply()
	r.requireAlive(gvr.PersistentVolumeClaim, "data-db-1")

	r.publish("1.3.0", plain, "migrations/0001-drop.yaml",
		"version: 1.3.0\nup: [{delete: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: NS, name: data-db-1}}]\ndown: []")
	require.ErrorContains(t, r.try(), "add DeleteVolumes")
	r.requireAlive(gvr.PersistentVolumeClaim, "data-db-1")
	r.spec().Allow = []v1.Consent{v1.AllowDeleteVolumes}
	r.apply()
	assert.Nil(t, r.get(object.NewRef(gvr.PersistentVolumeClaim, r.ns, "data-db-1")))
}

func TestFluxAndDirectLoseNoVolumeThatIsAHook(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		hook := strings.Replace(releasetest.Claim("data"), "name: data", "name: data, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}", 1)
		r.publishApp("1.0.0", "", hook, releasetest.ConfigMap("one"))
		if r.underFlux() {
			r.requireRefused("PersistentVolumeClaim NS/data is a Helm hook", "DeleteVolumes")
			return
		}
		r.apply()
		claim := object.NewRef(gvr.PersistentVolumeClaim, r.ns, "data")
		uid := r.get(claim).GetUID()
		r.publishApp("1.1.0", "", hook, releasetest.ConfigMap("two"))
		r.apply()
		assert.Equal(t, uid, r.get(claim).GetUID())
	})
}

func TestATimeoutDoesNotRunUntilANewClusterHasAWorker(t *testing.T) {
	r := rigOn(t, harness.NewCluster(t, harness.ClusterOptions{APIOnly: true}), v1.DeliveryDirect)
	r.spec().Template = &v1.VersionedRef{Name: "local", Version: "1.0.0"}
	r.create("{apiVersion: v1, kind: Node, metadata: {name: control}, spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}}")
	r.publishApp("1.0.0", "timeout: 1s", statefulSet(1))
	ended := make(chan error, 1)
	go func() { ended <- r.try() }()
	require.Eventually(t, func() bool {
		return r.get(object.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: r.ns, Name: "db"}) != nil
	}, testTimeout, poll)
	require.Never(t, func() bool { return len(ended) > 0 }, 3*time.Second, poll)

	r.create("{apiVersion: v1, kind: Node, metadata: {name: worker}}")
	assert.ErrorContains(t, <-ended, "install failed: timed out waiting for")
}

func (r *rig) crd() *unstructured.Unstructured {
	return r.get(object.NewRef(gvr.CRD, "", "widgets."+r.ns+".example.com"))
}

func TestFluxAndDirectKeepACRDThatMovesFromTheTemplatesToTheFolder(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		r.publishApp("1.0.0", "", releasetest.CRD("NS.example.com", "size"))
		r.apply()
		uid := r.crd().GetUID()
		r.publish("1.1.0", "releases: [{name: app, chart: app, namespace: NS}]",
			chartFiles("app", r.chartVersion("1.1.0"), "crds/crd.yaml", releasetest.CRD("NS.example.com", "size", "colour"))...)
		r.apply()
		require.NotNil(t, r.crd())
		assert.Equal(t, uid, r.crd().GetUID())
		assert.Contains(t, r.crdFields(), "colour")
	})
}

func TestFluxAndDirectKeepAForeignCRDAmongTheTemplatesThroughUpgrades(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		const policy = "install: {remediation: {retries: 1}}"
		r.create(releasetest.CRD("NS.example.com", "size", "theirs"))
		uid := r.crd().GetUID()
		r.spec().Allow = []v1.Consent{v1.AllowAdopt}
		for _, version := range []string{"1.0.0", "1.1.0"} {
			// The volume makes Slipway run Flux's install itself.
			r.publishApp(version, policy, releasetest.CRD("NS.example.com", "size"), statefulSet(1))
			r.apply()
			require.NotNil(t, r.crd())
			assert.Equal(t, uid, r.crd().GetUID())
			assert.Contains(t, r.crdFields(), "theirs")
			r.spec().Allow = nil
		}
	})
}

func TestFluxAndDirectUpgradeASubchartsCRDThatDropsAField(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		for i, field := range []string{"first", "second", "third"} {
			version := fmt.Sprintf("1.%d.0", i)
			r.publish(version, "releases: [{name: app, chart: app, namespace: NS}]", chartFiles("app", r.chartVersion(version),
				"charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}", "charts/sub/crds/crd.yaml", releasetest.CRD("NS.example.com", field))...)
			r.apply()
			assert.Contains(t, r.crdFields(), field)
			if i == 0 {
				r.patch(object.RefOf(r.crd()), `{"metadata": {"annotations": {"slipway.dev/chart": null}}}`)
			}
		}
	})
}

func TestTwoChartsWithOneCRDDoNotOverwriteEachOther(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.spec().Allow = []v1.Consent{v1.AllowReplaceCRDs}
	r.publish("1.0.0", "releases: [{name: old, chart: old, namespace: NS}, {name: new, chart: new, namespace: NS, dependsOn: [old]}]", slices.Concat(
		chartFiles("old", r.chartVersion("1.0.0"), "crds/crd.yaml", releasetest.CRD("NS.example.com", "size")),
		chartFiles("new", r.chartVersion("1.0.0"), "crds/crd.yaml", releasetest.CRD("NS.example.com", "size", "colour")))...)
	r.apply()
	r.requireNoChange()
	assert.Contains(t, r.crdFields(), "colour")
}

func TestFluxAndDirectScaleNoClaimAwayInARollback(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		const policy = "upgrade: {remediation: {remediateLastFailure: true}}"
		r.publishApp("1.0.0", policy, statefulSet(1))
		r.apply()
		r.publishApp("1.1.0", policy, statefulSet(2), failingHook)
		require.ErrorContains(t, r.try(), "rollback succeeded")
		replicas, _, _ := unstructured.NestedInt64(r.get(object.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: r.ns, Name: "db"}).Object, "spec", "replicas")
		assert.EqualValues(t, 2, replicas)
	})
}
