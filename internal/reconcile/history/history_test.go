package history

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
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/statestore"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func edit(generation int64, values string) Edit {
	return Edit{Record: &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{
			UID: "first", Generation: generation, Annotations: map[string]string{v1.IDAnnotation: "id"},
			ManagedFields: []metav1.ManagedFieldsEntry{
				{Manager: "gitops", Time: &metav1.Time{Time: now}, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:platform":{"f:values":{"f:a":{}}}}}`)},
				{Manager: "kubectl", Time: &metav1.Time{Time: now}, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:suspend":{}}}`)},
			},
		},
		Spec: v1.WorkloadClusterSpec{Platform: &v1.PlatformSelection{
			VersionedRef: v1.VersionedRef{Name: "base", Version: "1.0.0"}, Values: &apiextensionsv1.JSON{Raw: []byte(values)},
		}},
	}}
}

func TestAStoredHistoryOpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1.yaml")
	require.NoError(t, err)
	var stored corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict(text, &stored))
	opened, err := statestore.Decode[History](&stored)
	require.NoError(t, err)
	again, err := json.Marshal(opened)
	require.NoError(t, err)
	assert.JSONEq(t, stored.Data["state.json"], string(again))
}

// A stored assignment would lapse if its digest changed.
func TestTheDigestOfWrittenSettingsIsFixed(t *testing.T) {
	spec := edit(1, `{"b": 1, "a": 2}`).Record.Spec
	spec.Template, spec.Variables = &v1.VersionedRef{Name: "aws", Version: "1.0.0"}, map[string]string{"REGION": "eu"}
	assert.Equal(t, "907d97710a2a82422e0fef89", spec.PlatformDigest())
	assert.Equal(t, "7c4e6bf21e1b2ffcd3efd5e2", spec.TemplateDigest())
	assert.Equal(t, spec.PlatformDigest(), edit(1, `{"a":2,"b":1}`).Record.Spec.PlatformDigest())
}

func TestChangesThatLookAlikeAreToldApart(t *testing.T) {
	var h History
	h.AddEdit(now, edit(1, `{"a": 1, "b": {"c": true}, "big": 9007199254740993, "e": ""}`))
	h.AddEdit(now, edit(2, `{"a": "1", "b.c": true, "big": 9007199254740992}`))
	assert.ElementsMatch(t, []Field{
		{"platform.values.a", "1", `"1"`}, {"platform.values.b.c", "true", ""}, {`platform.values."b.c"`, "", "true"},
		{"platform.values.big", "9007199254740993", "9007199254740992"}, {"platform.values.e", `""`, ""},
	}, h.Entries[1].Fields)
	assert.Equal(t, Superseded, h.Entries[0].Outcome)
}

func TestAnAuthorGetsOnlyEntriesThatNobodyElseHadAPartIn(t *testing.T) {
	var h History
	h.AddEdit(now, edit(1, `{}`))
	h.AddEdit(now, edit(3, `{"a": 1}`))
	h.Attribute(Author{User: "oncall", Span: Span{From: 2, To: 3}})
	assert.Equal(t, Actor{By: "gitops or kubectl"}, h.Entries[0].Actor)
	assert.Equal(t, Actor{By: "gitops"}, h.Entries[1].Actor)
	h.AddEdit(now, edit(4, `{"a": 2}`))
	h.Attribute(Author{User: "oncall", Span: Span{From: 3, To: 4}})
	assert.Equal(t, Actor{By: "oncall", Verified: true}, h.Entries[2].Actor)
}

func TestAHistoryOutlivesARestoreButNotItsRecord(t *testing.T) {
	var h History
	h.AddEdit(now, edit(1, `{}`))
	h.AddEdit(now, edit(2, `{"a": 1}`))
	restored := edit(1, `{"a": 1}`)
	restored.Record.UID = "second"
	h.AddEdit(now, restored)
	h.Attribute(Author{User: "restorer", Span: Span{To: 2}})
	require.Len(t, h.Entries, 2)
	assert.Equal(t, "gitops", h.Entries[1].By)

	restored.Record.Annotations[v1.IDAnnotation] = "another"
	h.AddEdit(now, restored)
	require.Len(t, h.Entries, 1)
	assert.Equal(t, First, h.Entries[0].Kind)
}

func TestAHistoryIsBoundedAndDriftDoesNotPushChangesOut(t *testing.T) {
	var h History
	h.AddEdit(now, edit(1, `{}`))
	for i := range 300 {
		h.AddDrift(now, Actor{}, fmt.Sprint("object ", i/2))
	}
	require.Len(t, h.Entries, 1+maxDriftEntries)
	assert.Equal(t, First, h.Entries[0].Kind)
	assert.Equal(t, 1, h.Entries[1].Repeats)

	for i := range int64(100) {
		values := map[string]string{}
		for key := range 50 {
			values[fmt.Sprint(key, strings.Repeat("k", 500))] = fmt.Sprint(i, strings.Repeat("v", 500))
		}
		encoded, err := json.Marshal(values)
		require.NoError(t, err)
		h.AddEdit(now, edit(i+2, string(encoded)))
	}
	encoded, err := json.Marshal(h.Entries)
	require.NoError(t, err)
	assert.Less(t, len(encoded), 100<<10)
	assert.Equal(t, "30 more fields changed", h.Entries[len(h.Entries)-1].Summary)
}

func TestARetryAddsNoEntryAndASecretThatIsPutBackDoes(t *testing.T) {
	var h History
	h.AddEdit(now, edit(1, `{}`))
	for range 2 {
		h.AddSecrets(now, []v1.SecretStatus{{Name: "s", Applied: "a", Pending: "b"}}, nil)
		h.AddConsent(now, "used Adopt")
		h.SetOutcome(v1.ReasonFailed, "refused")
	}
	for range 2 {
		h.AddSecrets(now, []v1.SecretStatus{{Name: "s", Applied: "a"}}, nil)
		h.SetOutcome(v1.ReasonSucceeded, "ready")
	}
	assert.Equal(t, v1.ReasonSucceeded, h.Entries[0].Outcome, "a changed Secret does not supersede an edit")
	var got []string
	for _, e := range h.Entries[1:] {
		got = append(got, fmt.Sprint(e.Kind, " ", e.Outcome, " ", e.Fields))
	}
	assert.Equal(t, []string{"Secret Failed [{Secret s revision a revision b}]", "Consent Succeeded []", "Secret Succeeded [{Secret s revision b revision a}]"}, got)
}
