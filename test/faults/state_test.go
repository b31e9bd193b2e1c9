package faults

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// settling is how long garbage collectors may take after a command has ended.
const settling = time.Minute

// expect compares the state after a phase with want. No command is running, so only an operator or the clusters' own
// controllers can close a difference.
func (sc *scenario) expect(p phase, want []string) {
	sc.settle(want, func() []string { return sc.state(p) }, "after "+p.name)
}

// expectNoTrace checks that the admin cluster keeps nothing of the scenario.
func (sc *scenario) expectNoTrace() { sc.settle(nil, sc.adminState, "at the end") }

func (sc *scenario) settle(want []string, state func() []string, when string) {
	got := state()
	for end := time.Now().Add(settling); !slices.Equal(want, got) && time.Now().Before(end); got = state() {
		time.Sleep(3 * time.Second)
	}
	assert.Equal(sc, want, got, when)
}

func (sc *scenario) state(p phase) []string {
	if p.version == "" && !sc.adopted {
		return sc.adminState()
	}
	return append(sc.adminState(), sc.workloadState()...)
}

// everything returns each namespaced object that the server keeps, of the namespaces given.
func (sc *scenario) everything(client *object.Client, namespaces ...string) (all []*unstructured.Unstructured) {
	groups, _ := client.Discovery().ServerPreferredNamespacedResources() // One fault is an API that fails discovery.
	for _, group := range groups {
		for _, resource := range group.APIResources {
			if !slices.Contains(resource.Verbs, "watch") || resource.Kind == "Event" || strings.Contains(group.GroupVersion, ".example.com/") {
				continue
			}
			found, err := client.List(sc.Context(), schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind), "", "")
			require.True(sc, err == nil || object.IsAbsent(err), "%v", err) // Other tests' CRDs come and go.
			all = append(all, slices.DeleteFunc(found, func(o *unstructured.Unstructured) bool {
				stock := o.GetName() == "default" || o.GetName() == "kube-root-ca.crt"
				return stock || !slices.Contains(namespaces, o.GetNamespace())
			})...)
		}
	}
	return all
}

// adminState lists the kinds of the cluster's objects, since some of their names are random.
func (sc *scenario) adminState() (state []string) {
	for _, o := range sc.everything(sc.onAdmin, sc.namespace, v1.SystemNamespace) {
		if sc.owns(o) {
			state = append(state, "admin: "+o.GetKind())
			state = append(state, sc.describeProgress(o)...)
		}
		if o.GetKind() == v1.WorkloadClusterKind && o.GetNamespace() == sc.namespace {
			var record v1.WorkloadCluster
			require.NoError(sc, object.Into(o, &record))
			state = append(state, fmt.Sprintf("ready %t at %s, %v", record.IsReady(), record.Status.Running.Platform, record.Finalizers))
		}
	}
	slices.Sort(state)
	return state
}

// workloadState lists what the platform made. Helm's history may be longer after a fault, so only its outcome counts.
func (sc *scenario) workloadState() (state []string) {
	for _, o := range sc.everything(sc.inside(), "shop", "network", "flux-system", tunnel.Namespace, v1.SystemNamespace) {
		line := sc.anonymous(object.RefOf(o).String())
		switch labels := o.GetLabels(); {
		case len(o.GetOwnerReferences()) > 0, labels["owner"] == "helm" && !strings.HasPrefix(labels["status"], "pending") && labels["status"] != "deployed":
			continue
		case labels["owner"] == "helm":
			line = "release " + labels["name"] + " is " + labels["status"]
		case o.GetKind() == "ConfigMap" && o.GetNamespace() == "shop":
			line += fmt.Sprint(o.Object["data"])
		case o.GetKind() == "Deployment":
			line += fmt.Sprint(site.Images(o))
		case o.GetKind() == "HelmRelease":
			suspended, _, _ := unstructured.NestedBool(o.Object, "spec", "suspend")
			ready, _, _ := object.Ready(o)
			line = fmt.Sprintf("HelmRelease %s: ready %t, suspended %t", o.GetName(), ready, suspended)
		case o.GetKind() == "Secret" && o.GetNamespace() == tunnel.Namespace:
			line += fmt.Sprint(dataKeys(o))
		case o.GetName() == "slipway-inventory":
			var inventory struct{ Steps, Secrets json.RawMessage }
			sc.decodeStored(o, &inventory)
			line += string(inventory.Steps) + string(inventory.Secrets)
		}
		state = append(state, line)
	}
	for _, name := range []string{"shop", "network"} {
		if namespace := sc.find(gvr.Namespace, "", name); namespace != nil {
			state = append(state, fmt.Sprint("namespace ", name, namespace.GetLabels()))
		}
	}
	slices.Sort(state)
	return state
}

// decodeStored reads the state that Slipway keeps in a ConfigMap.
func (sc *scenario) decodeStored(o *unstructured.Unstructured, into any) {
	text, _, _ := unstructured.NestedString(o.Object, "data", "state.json")
	require.NoError(sc, json.Unmarshal([]byte(text), into), o.GetName())
}

func dataKeys(o *unstructured.Unstructured) []string {
	data, _ := o.Object["data"].(map[string]any)
	return slices.Sorted(maps.Keys(data))
}
