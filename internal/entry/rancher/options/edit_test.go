package options

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/rancher/connection"
)

func TestAnEditChangesOnlyTheOptionsThatDiffer(t *testing.T) {
	options := everyOption()
	stored := requestWith(t, options).NewRecord("team", "shop")
	stored.Spec.Platform.Version = "1.3.0"
	stored.Spec.Variables = map[string]string{"A": "set with kubectl"}
	stored.Spec.DeletionPolicy = v1.DeletionOrphan
	stored.Labels = map[string]string{"ring": "late", "owner": "someone else"}
	stored.Spec.Assigned = &v1.Assignment{Rollout: "team/up"}
	stored.Spec.Holds = []v1.Hold{{Step: "app"}}
	stored.UID, stored.Generation = "uid", 7

	options["nodePools"] = `[{"name": "general", "replicas": 5}]`
	options["variables"] = "A:   b"
	options["enable"] = []string{}
	record, err := requestWith(t, options).ApplyTo(stored)
	require.NoError(t, err)

	assert.Equal(t, []v1.NodePool{{Name: "general", Replicas: new(int32(5))}}, record.Spec.NodePools)
	assert.Empty(t, record.Spec.Platform.Enable, "an emptied list is a change")
	assert.Equal(t, "1.3.0", record.Spec.Platform.Version)
	assert.Equal(t, "set with kubectl", record.Spec.Variables["A"], "another spelling is no change")
	assert.Equal(t, v1.DeletionOrphan, record.Spec.DeletionPolicy)
	assert.Equal(t, map[string]string{"ring": "late"}, record.Labels)
	assert.Nil(t, record.Spec.Assigned, "applying it would take it from the rollout")
	assert.Nil(t, record.Spec.Holds)
	assert.Equal(t, []any{stored.UID, stored.Generation}, []any{record.UID, record.Generation}, "Update would undo a later edit")
}

func TestOnlyAChangeOfTheOptionChangesTheDelivery(t *testing.T) {
	with := func(delivery string) *Request {
		return requestWith(t, config{"platform": "base", "platformVersion": "1.0.0", "delivery": delivery})
	}
	stored := with("").NewRecord("team", "shop")
	require.Empty(t, stored.Spec.Platform.Delivery)
	// The CRD of v0.1.0 filled in this default.
	stored.Spec.Platform.Delivery = v1.DeliveryFlux

	for _, edit := range []struct{ option, want v1.Delivery }{{"", v1.DeliveryFlux}, {v1.DeliveryDirect, v1.DeliveryDirect}, {"", ""}} {
		var err error
		stored, err = with(string(edit.option)).ApplyTo(stored)
		require.NoError(t, err)
		assert.Equal(t, edit.want, stored.Spec.Platform.Delivery)
	}
}

func TestRevertingAnEditIsAChange(t *testing.T) {
	stored, err := requestWith(t, config{"kubernetesVersion": "v1.35.0"}).ApplyTo(requestWith(t, nil).NewRecord("team", "shop"))
	require.NoError(t, err)
	require.Equal(t, "v1.35.0", stored.Spec.KubernetesVersion)

	record, err := requestWith(t, nil).ApplyTo(stored)
	require.NoError(t, err)
	assert.Equal(t, "v1.34.3", record.Spec.KubernetesVersion)
}

func TestEditsThatWouldLoseMachinesAreRefused(t *testing.T) {
	const pools = `[{"name": "general"}]`
	stored := requestWith(t, config{"nodePools": pools}).NewRecord("team", "shop")
	for want, changes := range map[string]config{
		`namespace: cannot change once the cluster exists; set it back to "team"`: {"nodePools": pools, "namespace": "other"},
		`recordName: cannot change`: {"nodePools": pools, "recordName": "other"},
		`nodePools: is missing`:     nil,
	} {
		_, err := requestWith(t, changes).ApplyTo(stored)
		assert.ErrorContains(t, err, want)
	}

	record, err := requestWith(t, config{"nodePools": "[]"}).ApplyTo(stored)
	require.NoError(t, err)
	assert.Empty(t, record.Spec.NodePools)
}

func TestOnlyAnEmptyListEmptiesAListOfObjects(t *testing.T) {
	stored := requestWith(t, everyOption()).NewRecord("team", "shop")
	for _, option := range []string{"nodePools", "variablesFrom", "valuesFrom", "imagePullSecrets"} {
		edit := func(value any) error {
			options := everyOption()
			options[option] = value
			_, err := requestWith(t, options).ApplyTo(stored)
			return err
		}
		for _, value := range []any{nil, "", " \n", "null", "# to do", []any{}} {
			assert.ErrorContains(t, edit(value), option+": is missing or blank", "%#v", value)
		}
		assert.NoError(t, edit("[]"))
	}
}

// The fixture is what released drivers have left in Rancher and on records. Never edit it; add one for a new format.
func TestStateInFormat1IsStillRead(t *testing.T) {
	data, err := os.ReadFile("testdata/format-1.json")
	require.NoError(t, err)
	var fixture struct{ Metadata, Annotations map[string]string }
	require.NoError(t, json.Unmarshal(data, &fixture))

	m, err := connection.ReadMetadata(fixture.Metadata)
	require.NoError(t, err)
	assert.Equal(t, connection.Metadata{Format: 1, ClusterID: "c-abcde", Namespace: "team", Name: "shop", WaitSeconds: 90}, m)

	// A digest that came out differently now would make an unrelated edit overwrite that option's field.
	assert.Equal(t, fixture.Annotations[LastAppliedAnnotation], requestWith(t, everyOption()).NewRecord("team", "shop").Annotations[LastAppliedAnnotation])
}

func TestNewerOrDamagedStateIsRefused(t *testing.T) {
	for text, want := range map[string]string{`{"format": 2, "name": {}, "digests": 1}`: "install the newer Slipway", `{"form`: "is damaged"} {
		_, err := connection.ReadMetadata(map[string]string{connection.MetadataKey: text})
		assert.ErrorContains(t, err, want)

		stored := requestWith(t, nil).NewRecord("team", "shop")
		stored.Annotations[LastAppliedAnnotation] = text
		_, err = requestWith(t, nil).ApplyTo(stored)
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyANewOptionOrRevisionIsStoredAgain(t *testing.T) {
	stored := requestWith(t, config{"revision": "a"}).NewRecord("team", "shop")
	assert.True(t, requestWith(t, config{"revision": "a", "waitSeconds": 5}).IsStoredIn(stored))
	for _, changes := range []config{{"revision": "b"}, {"revision": "a", "suspend": true}, {"revision": "a", "namespace": "other"}} {
		assert.False(t, requestWith(t, changes).IsStoredIn(stored), "%v", changes)
	}
}

func TestAClusterMovesOntoAChannelAndKeepsItsValues(t *testing.T) {
	stored := requestWith(t, config{"platform": "base", "platformVersion": "1.0.0", "values": "a: b"}).NewRecord("team", "shop")
	record, err := requestWith(t, config{"channel": "prod", "templateVersion": "", "kubernetesVersion": "", "values": "a: b"}).ApplyTo(stored)
	require.NoError(t, err)
	assert.Equal(t, &v1.ChannelRef{Name: "prod"}, record.Spec.Channel)
	assert.Zero(t, record.Spec.Written())
	assert.JSONEq(t, `{"a": "b"}`, string(record.Spec.Platform.Values.Raw))

	_, err = Read(config{"channel": "prod", "template": "local", "platformVersion": "1.0.0"})
	assert.ErrorContains(t, err, "platform: is required; set it to pin the platform")
}
