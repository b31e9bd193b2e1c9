package capi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

// withAddon has no infrastructure, so that the sandbox starts nothing for it.
const withAddon = `
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: "${CLUSTER_NAME}"}
spec:
  infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalCluster, name: "${CLUSTER_NAME}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: addon}
data: {level: "${LEVEL:=1}"}
`

func load(t *testing.T, text string) *v1.ClusterTemplate {
	template, err := catalog.Load(t.Context(), "test.yaml", []byte(text))
	require.NoError(t, err)
	return template
}

func TestObjectsWithFixedNamesAreSharedOrRefused(t *testing.T) {
	a := newFixture(t, load(t, withAddon), "", "a")
	b := newFixture(t, a.template.DeepCopy(), a.record.Namespace, "b")
	a.apply()

	b.record.Spec.Variables = map[string]string{"LEVEL": "2"}
	_, err := b.prepare()
	require.True(t, problem.Is(err))
	assert.ErrorContains(t, err, "ConfigMap "+a.record.Namespace+"/addon is also used by another cluster")
	assert.ErrorContains(t, err, `{target: {kind: ConfigMap, name: addon}, rename: "${CLUSTER_NAME}-addon"}`)

	b.template.Spec.Patches = []v1.TemplatePatch{{Target: &v1.PatchTarget{Kind: "ConfigMap", Name: "addon"}, Rename: "${CLUSTER_NAME}-addon"}}
	b.work()

	b.template, b.record.Spec.Variables = a.template, nil
	b.apply()
	require.NoError(t, capi.Remove(a.within(testTimeout), a.admin, a.owner(), a.state))
	assert.Equal(t, []string{"b"}, b.names("Cluster"))
	assert.Contains(t, b.names("ConfigMap"), "addon")
	require.NoError(t, capi.Remove(b.within(testTimeout), b.admin, b.owner(), b.state))
	assert.NotContains(t, b.names("ConfigMap"), "addon")
}

func TestASharedObjectStaysWhileAnOrphanedClusterNeedsIt(t *testing.T) {
	for name, stillRuns := range map[string]bool{"it still runs": true, "it is gone": false} {
		t.Run(name, func(t *testing.T) {
			a := newFixture(t, load(t, withAddon), "", "a")
			b := newFixture(t, a.template.DeepCopy(), a.record.Namespace, "b")
			a.apply()
			b.apply()
			require.NoError(t, capi.Orphan(a.ctx, a.admin, a.owner(), a.state))
			if !stillRuns {
				clusters, err := a.admin.Resource(*a.state.Cluster)
				require.NoError(t, err)
				require.NoError(t, clusters.Delete(a.ctx, "a", metav1.DeleteOptions{}))
				require.NoError(t, a.admin.Wait(a.within(testTimeout), *a.state.Cluster, object.Gone))
			}
			b.apply()
			require.NoError(t, capi.Remove(b.within(testTimeout), b.admin, b.owner(), b.state))
			assert.Equal(t, stillRuns, slices.Contains(b.names("ConfigMap"), "addon"))
		})
	}
}

func TestAnOrphanKeepsASharedObjectWhoseStoredVersionIsNotServed(t *testing.T) {
	a := newFixture(t, load(t, withAddon), "", "a")
	b := newFixture(t, a.template.DeepCopy(), a.record.Namespace, "b")
	for _, f := range []*fixture{a, b} {
		f.apply()
		i := slices.IndexFunc(f.state.Objects, func(ref object.Ref) bool { return ref.Name == "addon" })
		f.state.Objects[i].APIVersion = "v1beta1"
	}
	require.NoError(t, capi.Orphan(a.ctx, a.admin, a.owner(), a.state))
	require.NoError(t, capi.Remove(b.within(testTimeout), b.admin, b.owner(), b.state))
	assert.Contains(t, b.names("ConfigMap"), "addon")
}

func TestASharedObjectStaysForTheLastClusterToBeOrphaned(t *testing.T) {
	a := newFixture(t, load(t, withAddon), "", "a")
	b := newFixture(t, a.template.DeepCopy(), a.record.Namespace, "b")
	a.apply()
	b.apply()
	require.NoError(t, capi.Orphan(a.ctx, a.admin, a.owner(), a.state))
	require.NoError(t, capi.Orphan(b.ctx, b.admin, b.owner(), b.state))

	a.state = capi.State{}
	desired, err := capi.Render(a.ctx, capi.Input{Record: a.record, Template: a.template})
	require.NoError(t, err)
	work, err := capi.Prepare(a.ctx, a.admin, desired, object.Owner{ID: a.owner().ID, Adopt: true}, a.state)
	require.NoError(t, err)
	require.NoError(t, work.Apply(a.ctx, a.store()))
	require.NoError(t, capi.Remove(a.within(testTimeout), a.admin, a.owner(), a.state))
	assert.Equal(t, []string{"b"}, a.names("Cluster"))
	assert.Contains(t, a.names("ConfigMap"), "addon")
}

func TestASharedObjectChangesWhenAllWantTheSame(t *testing.T) {
	a := newFixture(t, load(t, withAddon), "", "a")
	b, c := newFixture(t, a.template, a.record.Namespace, "b"), newFixture(t, a.template, a.record.Namespace, "c")
	level := func() any {
		addon, err := a.admin.Get(a.ctx, a.ref("ConfigMap", "addon"))
		require.NoError(t, err)
		return contract.Field(addon, "data.level")
	}
	a.apply()
	b.apply()
	a.secrets = map[string]string{"LEVEL": "rotated"}
	assert.True(t, a.work().Plan().Changes[0].Pending)
	assert.Contains(t, a.apply().Note(), "ConfigMap addon is shared")
	c.apply()
	b.secrets, c.secrets = a.secrets, map[string]string{"LEVEL": "mistyped"}
	b.apply()
	c.apply()
	writes := a.writes()
	a.apply()
	assert.Equal(t, writes, a.writes())
	assert.Equal(t, "1", level())

	c.secrets = a.secrets
	assert.Empty(t, c.apply().Note())
	assert.Equal(t, "rotated", level())
	for _, f := range []*fixture{a, b, c} {
		assert.Empty(t, f.work().Plan().Changes)
	}
}

func TestASharedSetKeepsItsOwnersWhenItIsMadeAgain(t *testing.T) {
	a := newFixture(t, load(t, withAddon+`---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata: {name: set, annotations: {slipway.dev/apply-once: "${ONCE:=false}"}}
spec: {clusterSelector: {matchLabels: {a: b}}, resources: [{kind: ConfigMap, name: addon}]}
`), "", "a")
	b := newFixture(t, a.template, a.record.Namespace, "b")
	for _, variables := range []map[string]string{{"ONCE": "true"}, nil} {
		for _, f := range []*fixture{a, b} {
			f.record.Spec.Variables = variables
			f.apply()
		}
	}
	a.record.Spec.Variables = map[string]string{"LEVEL": "2"}
	a.apply()
	set, err := a.admin.Get(a.ctx, object.Ref{APIVersion: "addons.cluster.x-k8s.io/v1beta2", Kind: "ClusterResourceSet", Namespace: a.record.Namespace, Name: "set"})
	require.NoError(t, err)
	assert.Equal(t, "Reconcile", contract.Field(set, "spec.strategy"))
	assert.Len(t, object.Owners(set), 2)
	assert.Empty(t, b.work().Plan().Changes)
}

func TestAFieldOfAnAdoptedObjectCanBeRemoved(t *testing.T) {
	const pool = `---
{apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1, kind: LocalMachinePool, metadata: {name: pool, annotations: {%s}}, spec: {labels: {%[1]s}}}`
	f := newFixture(t, nil, "", "a")
	made, err := templates.Objects("pool", fmt.Sprintf(pool, "kept: a, dropped: b, theirs: c"))
	require.NoError(t, err)
	pools, err := f.admin.Resource(f.ref("LocalMachinePool", "pool"))
	require.NoError(t, err)
	_, err = pools.Create(f.ctx, made[0], metav1.CreateOptions{FieldManager: "kubectl-create"})
	require.NoError(t, err)
	for _, fields := range []string{"kept: a, dropped: b", "kept: a"} {
		desired, err := capi.Render(f.ctx, capi.Input{Record: f.record, Template: load(t, withAddon+fmt.Sprintf(pool, fields))})
		require.NoError(t, err)
		work, err := capi.Prepare(f.ctx, f.admin, desired, object.Owner{ID: f.owner().ID, Adopt: true}, f.state)
		require.NoError(t, err)
		assert.Equal(t, fields == "kept: a", strings.Contains(fmt.Sprint(work.Plan().Changes), "-    dropped: b"))
		require.NoError(t, work.Apply(f.ctx, f.store()))
	}
	assert.Equal(t, []any{map[string]any{"kept": "a", "theirs": "c"}}, f.values("LocalMachinePool", "spec.labels"))
	assert.Equal(t, []any{nil}, f.values("LocalMachinePool", "metadata.annotations.dropped"))
}

func TestARunStopsUntilASharedClassHasChanged(t *testing.T) {
	a := newFixture(t, load(t, withAddon+`---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: class, labels: {level: "${CLASS:=1}"}}
spec:
  infrastructure: {templateRef: {apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1, kind: LocalClusterTemplate, name: absent}}
  controlPlane: {templateRef: {apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1, kind: LocalControlPlaneTemplate, name: absent}}
`), "", "a")
	b := newFixture(t, a.template, a.record.Namespace, "b")
	a.apply()
	b.apply()
	a.record.Spec.Variables = map[string]string{"CLASS": "2"}
	b.record.Spec.Variables = a.record.Spec.Variables
	assert.ErrorContains(t, a.work().Apply(a.ctx, a.store()), "apply the others and then this one again")
	b.apply()
	assert.Empty(t, a.work().Plan().Changes)
}

func TestAValueThatWasFilledInIsNotSentBackAsEmpty(t *testing.T) {
	f := newFixture(t, load(t, withAddon+`---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalMachineTemplate
metadata: {name: machine, labels: {level: "${LEVEL:=1}"}}
spec: {template: {spec: {sshKey: ""}}}
---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalMachinePool
metadata: {name: pool}
spec: {instanceType: "${TYPE:=}"}
`), "", "a")
	f.apply()
	key := f.values("LocalMachineTemplate", "spec.template.spec.sshKey")
	require.NotEqual(t, []any{""}, key)
	setType := func(manager string) {
		_, err := f.admin.Patch(f.ctx, f.ref("LocalMachinePool", "pool"), types.MergePatchType,
			fmt.Appendf(nil, `{"spec": {"instanceType": %q}}`, manager), metav1.PatchOptions{FieldManager: manager})
		require.NoError(t, err)
	}
	setType("controller")
	assert.Empty(t, f.work().Plan().Changes)

	t.Log("the webhook's value outlasts other changes, but a person's value or the record's old one does not")
	setType("kubectl-edit")
	for _, f.record.Spec.Variables = range []map[string]string{nil, {"LEVEL": "2", "TYPE": "large"}, nil} {
		f.apply()
		assert.Equal(t, key, f.values("LocalMachineTemplate", "spec.template.spec.sshKey"))
		assert.Equal(t, []any{f.record.Spec.Variables["TYPE"]}, f.values("LocalMachinePool", "spec.instanceType"))
	}
}

func TestAPlanShowsNeitherTheOldNorTheNewValueOfASecret(t *testing.T) {
	f := newFixture(t, load(t, withAddon), "", "a")
	f.secrets = map[string]string{"LEVEL": "old-marker"}
	f.apply()
	for _, f.secrets = range []map[string]string{{"LEVEL": "new-marker"}, nil} {
		changes := f.work().Plan().Changes
		require.Len(t, changes, 1)
		assert.Contains(t, changes[0].Diff, "level: (from a Secret, changed)")
		assert.NotContains(t, changes[0].Diff, "marker")
	}
}

func TestAnOrphanedClusterCanBeAdoptedAndOnlyThen(t *testing.T) {
	f := newFixture(t, load(t, withAddon), "", "a")
	f.apply()
	require.NoError(t, capi.Orphan(f.ctx, f.admin, f.owner(), f.state))
	require.NoError(t, capi.Remove(f.within(testTimeout), f.admin, f.owner(), f.state))
	assert.Equal(t, []string{"a"}, f.names("Cluster"))

	f.state = capi.State{}
	_, err := f.prepare()
	assert.ErrorContains(t, err, "add Adopt")
	desired, err := capi.Render(f.ctx, capi.Input{Record: f.record, Template: f.template})
	require.NoError(t, err)
	work, err := capi.Prepare(f.ctx, f.admin, desired, object.Owner{ID: f.owner().ID, Adopt: true}, f.state)
	require.NoError(t, err)
	require.NoError(t, work.Apply(f.ctx, f.store()))
	assert.True(t, object.OwnedBy(f.list("Cluster")[0], f.owner().ID))
}

func TestAChangedSecretReplacesNoMachinesOfAClusterThatIsTakenBack(t *testing.T) {
	f := newFixture(t, load(t, withAddon+`---
apiVersion: infrastructure.sandbox.slipway.dev/v1alpha1
kind: LocalMachineTemplate
metadata: {name: machine}
spec: {template: {spec: {image: "${IMAGE}"}}}
`), "", "a")
	f.secrets = map[string]string{"IMAGE": "first"}
	f.apply()
	require.NoError(t, capi.Orphan(f.ctx, f.admin, f.owner(), f.state))

	f.state = capi.State{}
	desired, err := capi.Render(f.ctx, capi.Input{Record: f.record, Template: f.template, SecretVariables: map[string]string{"IMAGE": "second"}})
	require.NoError(t, err)
	work, err := capi.Prepare(f.ctx, f.admin, desired, object.Owner{ID: f.owner().ID, Adopt: true}, f.state)
	require.NoError(t, err)
	require.NoError(t, work.Apply(f.ctx, f.store()))
	assert.Equal(t, []any{"first"}, f.values("LocalMachineTemplate", "spec.template.spec.image"))
}

func TestAWaitEndsWhenTheClusterIsDeleted(t *testing.T) {
	f := newFixture(t, load(t, withAddon), "", "a")
	work := f.apply()
	require.NoError(t, capi.StartRemoval(f.ctx, f.admin, f.owner(), f.state))
	assert.ErrorContains(t, work.Finish(f.within(testTimeout), f.store(), nil), "was deleted")
}

func TestEveryRefusalIsReportedBeforeAnyWrite(t *testing.T) {
	f := newFixture(t, load(t, withAddon+`
---
{apiVersion: infrastructure.example.com/v1, kind: MoonCluster, metadata: {name: moon}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: everything}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, datum: {}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: Capital}}
`), "", "a")
	_, err := f.prepare()
	for _, want := range []string{"does not serve MoonCluster", "ClusterRole everything is cluster-scoped", "datum", "Capital"} {
		assert.ErrorContains(t, err, want)
	}
	assert.True(t, problem.Is(err))
	assert.Empty(t, f.writes())
}

// The server's webhooks decide what fits. testLifecycle runs clusters with such names, and TestNamesNeverChange pins them.
func TestLongNamesFitAndStayDistinct(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("n", 62)
	templates := []*v1.ClusterTemplate{builtin(t, "local"), builtin(t, "local-hosted"), builtin(t, "clusterclass"), loadFile(t, "testdata/kubeadm.yaml")}
	f := newFixture(t, nil, "", "")
	for _, f.template = range templates {
		for _, f.record.Spec.NodePools = range [][]v1.NodePool{nil, {{Name: long + "a"}, {Name: long + "b"}}} {
			seen := map[object.Ref]bool{}
			for _, f.record.Name = range []string{long + "a", long + "b"} {
				changes := f.work().Plan().Changes
				for _, change := range changes {
					assert.Equal(t, object.Create, change.Action)
					assert.False(t, seen[change.Ref], "%s is made for both", change.Ref)
					seen[change.Ref] = true
					if kind := change.Ref.GroupVersionKind().GroupKind(); kind.Kind == contract.MachineDeployment || contract.IsTemplate(kind) {
						assert.LessOrEqual(t, len(change.Ref.Name), 63)
					}
				}
			}
		}
	}
}

func TestAdoptDoesNotReachAnotherNamespace(t *testing.T) {
	theirs := newFixture(t, nil, "", "b")
	secret, err := templates.Objects("secret", "{apiVersion: v1, kind: Secret, metadata: {name: cloud, namespace: "+theirs.record.Namespace+"}}")
	require.NoError(t, err)
	_, err = theirs.admin.Apply(theirs.ctx, secret[0], theirs.owner())
	require.NoError(t, err)
	require.NoError(t, theirs.admin.Disown(theirs.ctx, object.RefOf(secret[0]), theirs.owner()))

	f := newFixture(t, load(t, withAddon+"---\n{apiVersion: v1, kind: Secret, metadata: {name: '${IDENTITY}', namespace: "+theirs.record.Namespace+"}}"), "", "a")
	f.template.Spec.Outside = []v1.OutsideObject{{Kind: "Secret", Namespace: theirs.record.Namespace}}
	adopt := func(identity string) error {
		f.record.Spec.Variables = map[string]string{"IDENTITY": identity}
		desired, err := capi.Render(f.ctx, capi.Input{Record: f.record, Template: f.template})
		require.NoError(t, err)
		_, err = capi.Prepare(f.ctx, f.admin, desired, object.Owner{ID: f.owner().ID, Adopt: true}, f.state)
		return err
	}
	assert.NoError(t, adopt("new"))
	assert.ErrorContains(t, adopt("cloud"), "where Adopt does not reach")
	theirs.merge(object.RefOf(secret[0]), "metadata.annotations", map[string]any{"slipway.dev/adoptable-from": f.record.Namespace})
	assert.NoError(t, adopt("cloud"))
}
