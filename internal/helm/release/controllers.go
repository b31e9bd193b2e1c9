package release

import (
	"bytes"
	"context"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway.dev/slipway/pkg/object"
)

// This file finds the fields that a chart sets and that a controller then owns: replicas, CA bundles and aggregated rules.

// ReplicasPath is the JSON pointer of a workload's replicas.
const ReplicasPath = "/spec/replicas"

var autoscalerKind = schema.GroupVersionKind{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}

// autoscalers finds the objects that a HorizontalPodAutoscaler will scale once a revision is deployed.
type autoscalers struct {
	client *object.Client
	// ofRelease holds the targets of the revision's own autoscalers, and superseded the live ones that it changes or drops.
	ofRelease  []identity
	superseded []identity

	mu   sync.Mutex
	live map[string][]identity // The other autoscalers' targets, by namespace.
}

func newAutoscalers(client *object.Client, wanted, dropped []*unstructured.Unstructured) *autoscalers {
	a := &autoscalers{client: client, live: map[string][]identity{}}
	for i, o := range slices.Concat(wanted, dropped) {
		if o.GroupVersionKind().GroupKind() != autoscalerKind.GroupKind() {
			continue
		}
		a.superseded = append(a.superseded, identityOf(o))
		if i < len(wanted) {
			a.ofRelease = append(a.ofRelease, scaleTarget(o))
		}
	}
	return a
}

func scaleTarget(autoscaler *unstructured.Unstructured) identity {
	ref, _, _ := unstructured.NestedStringMap(autoscaler.Object, "spec", "scaleTargetRef")
	return identity{schema.FromAPIVersionAndKind(ref["apiVersion"], ref["kind"]).GroupKind(), autoscaler.GetNamespace(), ref["name"]}
}

// scales lists a namespace's autoscalers at most once.
func (a *autoscalers) scales(ctx context.Context, o *unstructured.Unstructured) (bool, error) {
	if slices.Contains(a.ofRelease, identityOf(o)) {
		return true, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	targets, listed := a.live[o.GetNamespace()]
	if !listed && o.GetNamespace() != "" {
		found, err := a.client.List(ctx, autoscalerKind, o.GetNamespace(), "")
		if object.IgnoreAbsent(err) != nil {
			return false, err
		}
		for _, autoscaler := range found {
			if !slices.Contains(a.superseded, identityOf(autoscaler)) {
				targets = append(targets, scaleTarget(autoscaler))
			}
		}
		a.live[o.GetNamespace()] = targets
	}
	return slices.Contains(targets, identityOf(o)), nil
}

func replicasOf(o *unstructured.Unstructured) (replicas int64, set bool) {
	if o != nil {
		replicas, set, _ = unstructured.NestedInt64(o.Object, "spec", "replicas")
	}
	return replicas, set
}

// scaledReplicas returns the live replicas, and whether the write must keep them because an autoscaler targets the object
// or driftDetection ignores them. A chart's change to or from zero counts all the same, since zero turns an autoscaler off.
func (w writer) scaledReplicas(ctx context.Context, desired, live *unstructured.Unstructured) (replicas int64, keep bool, err error) {
	replicas, scalable := replicasOf(live)
	want, wanted := replicasOf(desired)
	was, had := replicasOf(w.originals[identityOf(desired)])
	switch {
	case !scalable, wanted && want == replicas, wanted && (want == 0) != (had && was == 0):
		return replicas, false, nil
	case !wanted && !had:
		// An apply resets only replicas that Helm owns, as it does after keeping them.
		if helm, _ := helmEntries(live); !helm.Fields().Has(fieldpath.MakePathOrDie("spec", "replicas")) {
			return replicas, false, nil
		}
	}
	rules, err := compileIgnoreRules(w.target.Spec.DriftDetection.Ignore)
	if err != nil || slices.Contains(rules.pathsFor(desired), ReplicasPath) {
		return replicas, err == nil, err
	}
	keep, err = w.autoscalers.scales(ctx, live)
	return replicas, keep, err
}

// keepInjected gives desired the live value at each placeholder that original, which may be nil, had too.
func keepInjected(original, desired, live *unstructured.Unstructured) {
	for _, path := range placeholderPaths(desired) {
		if original == nil || slices.Contains(placeholderPaths(original), path) {
			copyPath(desired.Object, live.Object, path)
		}
	}
}

// placeholderPaths returns the JSON pointers of the fields that a manifest sets only for a controller to overwrite: each
// caBundle that holds no certificate, and the rules of an aggregated ClusterRole.
func placeholderPaths(o *unstructured.Unstructured) (paths []string) {
	if _, hasRules := o.Object["rules"]; hasRules && o.GetKind() == "ClusterRole" && o.Object["aggregationRule"] != nil {
		return []string{"/rules"}
	}
	var walk func(value any, path string)
	walk = func(value any, path string) {
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				if key == "caBundle" && isPlaceholderCA(field) {
					paths = append(paths, path+"/caBundle")
				} else if key != "data" && key != "stringData" && key != "openAPIV3Schema" && !strings.ContainsAny(key, "/~") {
					walk(field, path+"/"+key)
				}
			}
		case []any:
			for i, item := range value {
				walk(item, path+"/"+strconv.Itoa(i))
			}
		}
	}
	// Only these kinds are known to have their CA bundles injected.
	if group := o.GroupVersionKind().Group; isCRD(o) || group == "admissionregistration.k8s.io" || group == "apiregistration.k8s.io" {
		walk(o.Object, "")
	}
	slices.Sort(paths)
	return paths
}

func isPlaceholderCA(value any) bool {
	text, _ := value.(string)
	decoded, _ := base64.StdEncoding.DecodeString(text)
	return !bytes.Contains(decoded, []byte("-----BEGIN CERTIFICATE-----"))
}
