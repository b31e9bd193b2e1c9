// Package stored_test opens what released versions of Slipway have left in clusters. Its fixtures are never edited: a
// failure here means that the change would hurt a fleet. docs/reference/compatibility.md lists the rest, which lie beside their
// packages.
package stored_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// fixtures returns the objects of a kind that any release has stored.
func fixtures(t *testing.T, kind string) (objects []*unstructured.Unstructured) {
	files, err := filepath.Glob("testdata/*/*.yaml")
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			o := &unstructured.Unstructured{}
			require.NoError(t, yaml.UnmarshalStrict([]byte(document), o), file)
			if o.GetKind() == kind {
				objects = append(objects, o)
			}
		}
	}
	require.NotEmpty(t, objects, kind)
	return objects
}

func typed[T any](t *testing.T) (all []*T) {
	for _, o := range fixtures(t, reflect.TypeFor[T]().Name()) {
		all = append(all, new(T))
		require.NoError(t, object.Into(o, all[len(all)-1]))
	}
	return all
}

func asJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func adminClient(t *testing.T) *object.Client {
	admin, err := object.NewClient(harness.Admin(t))
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	return admin
}

var kinds = []string{v1.WorkloadClusterKind, v1.ClusterTemplateKind, v1.PlatformKind, v1.ChannelKind, v1.RolloutKind}

// markFields notes, for each field of Slipway's own types within value, whether it has been seen set.
func markFields(value reflect.Value, set map[string]bool) {
	switch value.Kind() {
	case reflect.Pointer:
		markFields(value.Elem(), set)
	case reflect.Slice, reflect.Map:
		for _, item := range value.Seq2() {
			markFields(item, set)
		}
	case reflect.Struct:
		if value.Type().PkgPath() != reflect.TypeFor[v1.Rollout]().PkgPath() {
			return
		}
		for field, content := range value.Fields() {
			name := value.Type().Name() + "." + field.Name
			set[name] = set[name] || !content.IsZero() || (content.Kind() == reflect.Int32 && !strings.Contains(field.Tag.Get("json"), "omit"))
			markFields(content, set)
		}
	}
}

func TestEveryFieldOfTheKindsSurvivesItsGoType(t *testing.T) {
	scheme, set := runtime.NewScheme(), map[string]bool{}
	require.NoError(t, v1.AddToScheme(scheme))
	for _, kind := range kinds {
		for _, stored := range fixtures(t, kind) {
			opened, err := scheme.New(stored.GroupVersionKind())
			require.NoError(t, err)
			require.NoError(t, object.Into(stored, opened))
			assert.JSONEq(t, asJSON(t, stored), asJSON(t, opened), stored.GetName())
			markFields(reflect.ValueOf(opened), set)
		}
	}
	for field, seen := range set {
		assert.True(t, seen, "no fixture sets %s; add one under testdata/, in a folder named for the coming release", field)
	}
}

func TestTheAPIServerKeepsTheKindsAsTheyWere(t *testing.T) {
	admin, namespace := adminClient(t), harness.Namespace(t, harness.Admin(t))
	for _, kind := range kinds {
		for _, stored := range fixtures(t, kind) {
			if stored.GetNamespace() == "shop" {
				stored.SetNamespace(namespace)
			}
			resource, err := admin.Resource(object.RefOf(stored))
			require.NoError(t, err)
			kept, err := resource.Create(t.Context(), stored, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
			require.NoError(t, err)
			assert.Equal(t, stored.Object["spec"], kept.Object["spec"], stored.GetName())
		}
	}
}

func TestACompressedStateOpensWhole(t *testing.T) {
	state, err := statestore.Decode[struct {
		ID      string
		Objects []string
	}](typed[corev1.ConfigMap](t)[0])
	require.NoError(t, err)
	assert.Equal(t, "bcdfghjklmnpqrst", state.ID)
	require.Equal(t, 15000, len(state.Objects))
	assert.Equal(t, "object-9", state.Objects[14999])
}
