package object_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/object"
)

// A diff in quadratic time would take minutes for each of these.
func TestALargeDiffIsQuick(t *testing.T) {
	const lines = 64_000
	for name, unchanged := range map[string]func(int) string{
		"unique lines":   func(i int) string { return fmt.Sprint("line ", i) },
		"repeated lines": func(i int) string { return fmt.Sprint("line ", i%200) },
	} {
		configMap := func(tag string) *unstructured.Unstructured {
			var text strings.Builder
			for i := range lines / 2 {
				fmt.Fprintf(&text, "%s\n%s %d\n", unchanged(i), tag, i)
			}
			return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"text": text.String()}}}
		}
		before, after, began := configMap("old"), configMap("new"), time.Now()
		diff := object.DiffObjects(before, after)
		assert.Less(t, time.Since(began), 10*time.Second, name)
		assert.Equal(t, lines/2, strings.Count(diff, "\n-    old "), name)
		assert.Equal(t, lines/2, strings.Count(diff, "\n+    new "), name)
	}
}
