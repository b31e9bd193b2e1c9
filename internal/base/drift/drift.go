// Package drift collects the drift that a run finds, so that the status and the history can name each object and field.
package drift

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/redact"
)

// Finding is one drifted object. It holds no value of the object, and no secret.
type Finding struct {
	// Text is a phrase such as "Deployment shop/web: spec.replicas".
	Text      string
	Corrected bool
}

// Log collects findings. It is safe for concurrent use.
type Log struct {
	mu    sync.Mutex
	found []Finding
}

type logKey struct{}

// Attach returns a context whose findings go to the log.
func (l *Log) Attach(ctx context.Context) context.Context { return context.WithValue(ctx, logKey{}, l) }

// Findings returns the findings, sorted and once each.
func (l *Log) Findings() []Finding {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Compact(slices.SortedStableFunc(slices.Values(l.found), func(a, b Finding) int { return strings.Compare(a.Text, b.Text) }))
}

// Found reports an object that had drifted to live, which is nil if it was deleted. wanted is the object once it is
// corrected, or nil if that is not known.
func Found(ctx context.Context, object fmt.Stringer, live, wanted *unstructured.Unstructured, corrected bool) {
	log, attached := ctx.Value(logKey{}).(*Log)
	if !attached {
		return
	}
	text := redact.Sprintf(ctx, "%s", object)
	switch {
	case live == nil:
		text += ": deleted"
	case wanted != nil:
		fields := fieldsBelow("", Content(live), Content(wanted))
		if words := redact.WordsOf(ctx); words != nil {
			fields = maskFields(words, fields)
		}
		text = strings.TrimSuffix(text+": "+graph.Some(fields), ": ")
	}
	log.mu.Lock()
	defer log.mu.Unlock()
	log.found = append(log.found, Finding{Text: text, Corrected: corrected})
}

// maskFields masks the keys that may derive from a secret. It drops the indexes, which are not words.
func maskFields(words *redact.Words, fields []string) []string {
	for i, field := range fields {
		fields[i] = words.Field(field)
	}
	return slices.Compact(fields)
}

// Content returns an object's fields without its status, and with only the labels and annotations of its metadata.
func Content(o *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(o.Object)
	metadata, _ := fields["metadata"].(map[string]any)
	fields["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	delete(fields, "status")
	return fields
}

// fieldsBelow returns the sorted paths, below path, at which two JSON values differ. Lists of unequal length differ as a whole.
func fieldsBelow(path string, a, b any) (paths []string) {
	mapA, aIsMap := a.(map[string]any)
	mapB, bIsMap := b.(map[string]any)
	listA, _ := a.([]any)
	listB, _ := b.([]any)
	switch {
	case reflect.DeepEqual(a, b):
	case (aIsMap || a == nil) && (bIsMap || b == nil):
		keys := slices.Concat(slices.Collect(maps.Keys(mapA)), slices.Collect(maps.Keys(mapB)))
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			paths = append(paths, fieldsBelow(strings.TrimPrefix(path+"."+key, "."), mapA[key], mapB[key])...)
		}
	case len(listA) > 0 && len(listA) == len(listB):
		for i := range listA {
			paths = append(paths, fieldsBelow(fmt.Sprintf("%s[%d]", path, i), listA[i], listB[i])...)
		}
	default:
		return []string{path}
	}
	return paths
}
