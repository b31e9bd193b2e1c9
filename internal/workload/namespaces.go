package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	enforceLabel = "pod-security.kubernetes.io/enforce"
	privileged   = "privileged"
)

// ownNamespaces returns the namespaces that have a task, and are not left to a step or a controller to make.
func (d *desired) ownNamespaces() []platform.Namespace {
	return slices.DeleteFunc(slices.Clone(d.namespaces), func(n platform.Namespace) bool { return n.External })
}

func (d *desired) makesNamespace(name string) bool {
	return slices.ContainsFunc(d.namespaces, func(n platform.Namespace) bool { return n.Name == name && !n.External })
}

// namespaceReady names the task after which a namespace is ready for pods, if there is one.
func (d *desired) namespaceReady(name string) []string {
	switch {
	case len(d.pullSecrets.Manifests(name)) > 0:
		return []string{pullSecretPrefix + name}
	case d.makesNamespace(name):
		return []string{namespacePrefix + name}
	}
	return nil
}

func (d *desired) namespaceManifest(n platform.Namespace) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{}
	manifest.SetGroupVersionKind(gvr.Namespace)
	manifest.SetName(n.Name)
	for _, o := range d.delivery.info().manifests {
		if object.RefOf(o) == object.RefOf(manifest) {
			manifest = o.DeepCopy()
		}
	}
	if n.Privileged {
		manifest.SetLabels(labels.Merge(manifest.GetLabels(), labels.Set{enforceLabel: privileged}))
	}
	return manifest
}

// mustApply reports whether a run creates the namespace or changes its label. Otherwise it uses the namespace as it is.
func mustApply(n platform.Namespace, live *unstructured.Unstructured, owner object.Owner) bool {
	switch {
	case live == nil:
		return true
	case n.Privileged == (live.GetLabels()[enforceLabel] == privileged):
		return false
	case n.Privileged:
		return owner.Adopt || object.OwnedBy(live, owner.ID)
	}
	// Flux's manifests may bring a label of their own, which must not be taken for one to remove.
	return object.OwnedBy(live, owner.ID) && n.Name != flux.Namespace
}

// namespaceTasks returns a task for each of the run's own namespaces. One list replaces a read of each.
func namespaceTasks(ctx context.Context, s *scope, d *desired) (tasks []task, _ error) {
	if len(d.namespaces) == 0 {
		return nil, nil
	}
	all, err := s.client.List(ctx, gvr.Namespace, "", "")
	live := map[string]*unstructured.Unstructured{}
	for _, o := range all {
		live[o.GetName()] = o
	}
	for _, n := range d.ownNamespaces() {
		tasks = append(tasks, namespaceTask(s, n, d.namespaceManifest(n), live[n.Name]))
	}
	return tasks, err
}

func namespaceTask(s *scope, n platform.Namespace, manifest, live *unstructured.Unstructured) task {
	// Begin creates Slipway's own namespace with no owner, so that one is always adopted.
	owner := object.Owner{ID: s.owner.ID, Adopt: s.owner.Adopt || n.Name == v1.SystemNamespace}
	apply := mustApply(n, live, owner)
	t := task{name: namespacePrefix + n.Name, supporting: true, run: func(ctx context.Context) error {
		switch {
		case live != nil && live.GetDeletionTimestamp() != nil:
			return fmt.Errorf("%s is being deleted; try again when it is gone", object.RefOf(live))
		case !apply:
			return nil
		}
		_, err := s.client.Apply(ctx, manifest, owner)
		// Something else has created it since the list was read, so it is used as it is.
		if _, foreign := errors.AsType[*object.ForeignError](err); foreign {
			return nil
		}
		return err
	}}
	if apply {
		t.plan = planApply(s.client, manifest, owner)
	} else if level := live.GetLabels()[enforceLabel]; n.Privileged && level != privileged {
		note := fmt.Sprintf("Slipway did not make namespace %s, so it is not labelled %s=%s; "+
			"label it yourself, or add Adopt to spec.allow", n.Name, enforceLabel, privileged)
		t.plan = planKeep(object.RefOf(manifest), note)
		// A namespace with no label has the cluster's default level, which is usually privileged.
		if level != "" {
			t.skip = graph.Skip("%s", note)
		}
	}
	return t
}
