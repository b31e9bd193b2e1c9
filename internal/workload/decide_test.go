package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
)

func TestTransitionBetweenVersions(t *testing.T) {
	history := func(running, adopted, lowest, highest string) *platformHistory {
		return &platformHistory{Name: "base", Running: running, Adopted: adopted, Lowest: lowest, Highest: highest}
	}
	for name, test := range map[string]struct {
		stored, want     *platformHistory
		adopted, refusal string
		allow            v1.Consent
		keepCRDs         bool
	}{
		"new cluster":               {want: history("", "", "1.2.0", "1.2.0")},
		"interrupted first install": {stored: history("", "", "1.0.0", "1.0.0"), want: history("", "", "1.0.0", "1.2.0")},
		"interrupted first install outside upgradeFrom": {stored: history("", "", "0.9.0", "0.9.0"), refusal: "upgrades from"},
		"adoptedVersion overrules an interrupted first install": {
			stored: history("", "", "0.9.0", "0.9.0"), adopted: "1.2.0", allow: v1.AllowAdopt, want: history("", "1.2.0", "1.2.0", "1.2.0"),
		},
		"upgrade":             {stored: history("1.1.0", "", "1.0.0", "1.1.0"), want: history("1.1.0", "", "1.0.0", "1.2.0")},
		"outside upgradeFrom": {stored: history("0.9.0", "", "0.9.0", "0.9.0"), refusal: "upgrades from"},
		"back from a failed upgrade": {
			stored: history("1.2.0", "", "1.0.0", "1.3.0"), want: history("1.2.0", "", "1.0.0", "1.3.0"), keepCRDs: true,
		},
		"downgrade": {stored: history("1.10.0", "", "1.10.0", "1.10.0"), refusal: "add Downgrade"},
		"allowed downgrade": {
			stored: history("1.3.0", "", "1.3.0", "1.3.0"), allow: v1.AllowDowngrade, want: history("1.3.0", "", "1.2.0", "1.3.0"), keepCRDs: true,
		},
		"another platform":               {stored: &platformHistory{Name: "other", Running: "1.1.0"}, refusal: "cannot move to"},
		"another that never completed":   {stored: &platformHistory{Name: "other", Highest: "9.0.0"}, want: history("", "", "1.2.0", "1.2.0")},
		"adoption":                       {adopted: "1.1.0", allow: v1.AllowAdopt, want: history("", "1.1.0", "1.1.0", "1.2.0")},
		"adoptedVersion without consent": {adopted: "1.1.0", refusal: "add Adopt"},
		"adoption from a later version":  {adopted: "1.3.0", allow: v1.AllowAdopt, refusal: "later than"},
		"adoptedVersion left in a record": {
			stored: history("1.2.0", "1.0.0", "1.0.0", "1.2.0"), adopted: "1.1.0", want: history("1.2.0", "1.0.0", "1.0.0", "1.2.0"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			fixture.Write(t, dir, fixture.Files{"platform.yaml": "{name: base, version: 1.2.0, upgradeFrom: '>= 1.0'}", "bundles/full.yaml": "{}"})
			target, err := platform.Load(dir)
			require.NoError(t, err)
			record := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Platform: &v1.PlatformSelection{AdoptedVersion: test.adopted}, Allow: []v1.Consent{test.allow}}}
			got, err := newTransition(t.Context(), inventory{Platform: test.stored}, Input{Record: record, Platform: target})
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				assert.True(t, problem.Is(err))
				return
			}
			require.NoError(t, err)
			assert.Equal(t, test.want, got.history)
			assert.Equal(t, test.keepCRDs, got.keepCRDs)
		})
	}
}

func TestLostInventoryNeedsAdoptAndTheRunningVersion(t *testing.T) {
	selection := &v1.PlatformSelection{VersionedRef: v1.VersionedRef{Version: "1.2.0"}, AdoptedVersion: "1.0.0"}
	in := Input{InventoryWritten: true, Record: &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Platform: selection, Allow: []v1.Consent{v1.AllowAdopt}}}}
	require.ErrorContains(t, checkHolder(t.Context(), inventory{}, false, in), "missing")
	selection.AdoptedVersion = "1.2.0"
	require.NoError(t, checkHolder(t.Context(), inventory{}, false, in))
}

func TestRemovalOrderSeesThroughOtherStepsAndSurvivesCycles(t *testing.T) {
	order := removalOrder([]stepEntry{
		{Name: "a", DependsOn: []string{"stays"}}, {Name: "stays", DependsOn: []string{"b", "absent"}}, {Name: "b"},
		{Name: "x", DependsOn: []string{"y"}}, {Name: "y", DependsOn: []string{"x"}},
	}, func(e stepEntry) bool { return e.Name != "stays" })
	assert.Equal(t, []string{"a"}, order["b"])
	assert.Empty(t, order["a"])
	assert.Len(t, append(order["x"], order["y"]...), 1)
}

func TestOnlyWhatNoWantedStepHasIsStale(t *testing.T) {
	widget := func(version, namespace string) object.Ref {
		return object.Ref{APIVersion: "example.com/" + version, Kind: "Widget", Namespace: namespace, Name: "one"}
	}
	config := func(namespace string) object.Ref { return object.NewRef(gvr.ConfigMap, namespace, "one") }
	db := func(step, name string) release.Ref {
		return release.Ref{Name: step, ReleaseName: name, Namespace: "ns"}
	}
	stored := []stepEntry{{Name: "old", Objects: []object.Ref{widget("v1", "guessed"), config("from"), config("kept")}, Releases: []release.Ref{db("old", "moves"), db("old", "goes")}}}
	wanted := []stepEntry{{Name: "new", Objects: []object.Ref{widget("v2", ""), config("to"), config("kept")}, Releases: []release.Ref{db("new", "moves")}}}

	left, err := staleEntries(stored, combine(wanted), func(kind schema.GroupKind) (bool, error) { return kind.Kind != "Widget", nil })
	require.NoError(t, err)
	assert.Equal(t, []stepEntry{{Name: "old", Objects: []object.Ref{config("from")}, Releases: []release.Ref{db("old", "goes")}}}, left)
	assert.Equal(t, []release.Ref{db("old", "moves")}, newStepEntries(stored, wanted, nil).renamedReleases())

	_, err = staleEntries(stored, combine(wanted), func(schema.GroupKind) (bool, error) { return false, assert.AnError })
	assert.ErrorIs(t, err, assert.AnError, "an unknown scope is no evidence")

	held := newStepEntries(stored, wanted, []v1.Hold{{Step: "old"}})
	assert.Contains(t, held.holds, "new", "a hold follows its release")
	assert.Empty(t, held.renamedReleases())
}

func TestHoldKeepsTheDroppedStepsThatItNeeds(t *testing.T) {
	stored := []stepEntry{{Name: "held", DependsOn: []string{"needed"}}, {Name: "needed"}, {Name: "other"}}
	assert.Equal(t, stored[:2], newStepEntries(stored, []stepEntry{{Name: "held"}}, []v1.Hold{{Step: "held"}}).afterPrune(stored))
}

func TestHoldFollowsItsObjectsIntoAnotherStep(t *testing.T) {
	objects := func(step, name string) stepEntry {
		return stepEntry{Name: step, Objects: []object.Ref{object.NewRef(gvr.ConfigMap, "ns", name)}}
	}
	stored, wanted := []stepEntry{objects("old", "tuning")}, []stepEntry{objects("new", "tuning"), objects("other", "other")}
	holds := newStepEntries(stored, wanted, []v1.Hold{{Step: "old"}}).holds
	assert.Equal(t, map[string]string{"old": "on hold", "new": "on hold"}, holds)
}

func TestValuesFromIsReadAsTypedOrRefusedWithoutQuotingIt(t *testing.T) {
	for name, test := range map[string]struct {
		content, path, refusal string
		want                   map[string]any
	}{
		"map":                {content: "a: {n: 123456789012, s: '1.30'}", want: map[string]any{"a": map[string]any{"n": int64(123456789012), "s": "1.30"}}},
		"no values":          {content: "{}", want: map[string]any{}},
		"empty":              {refusal: "is empty"},
		"whitespace":         {content: " \n\n", refusal: "is empty"},
		"comment":            {content: "# hunter2-marker", refusal: "is empty"},
		"null":               {content: "null", refusal: "is empty"},
		"empty document":     {content: "---\n", refusal: "is empty"},
		"empty at a path":    {path: "a", refusal: "is empty"},
		"newline at a path":  {content: "\n", path: "a", refusal: "is empty"},
		"path":               {content: "0123\n", path: `a.b\.c`, want: map[string]any{"a": map[string]any{"b.c": "0123\n"}}},
		"scalar":             {content: "hunter2-marker", refusal: "targetPath"},
		"broken YAML":        {content: "a: 1\nb: *hunter2-marker", refusal: "one YAML map"},
		"two documents":      {content: "a: 1\n---\nhunter2-marker: 2", refusal: "one YAML map"},
		"empty key in path":  {content: "hunter2-marker", path: "a..b", refusal: "not a path"},
		"index in path":      {content: "hunter2-marker", path: "a[0]", refusal: "not a path"},
		"bytes are not text": {content: "hunter2-marker\xff", path: "a", refusal: "base64"},
	} {
		t.Run(name, func(t *testing.T) {
			source := v1.ValuesSource{SecretRef: v1.SecretKeyRef{Name: "db"}, TargetPath: test.path}
			got, err := readValues("field", source, map[string][]byte{defaultValuesKey: []byte(test.content)})
			if test.refusal == "" {
				require.NoError(t, err)
				assert.Equal(t, test.want, got)
				return
			}
			require.ErrorContains(t, err, test.refusal)
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}

func TestAMalformedSecretIsMaskedWhole(t *testing.T) {
	secret := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "stringData": "password:marker"}}
	assert.Equal(t, redact.Mask, withDataMasked(secret).Object["stringData"])
}
