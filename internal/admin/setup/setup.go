// Package setup installs Slipway's CRDs, namespace and admission policies in an admin cluster, and removes them.
package setup

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/templates/crds"
	manifests "slipway.dev/slipway/templates/install"
)

const timeout = 2 * time.Minute

// Objects returns the CRDs, and then Slipway's namespace and admission policies.
func Objects() ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for _, folder := range []fs.FS{crds.Files, manifests.Files} {
		names, err := fs.Glob(folder, "*.yaml")
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			text, err := fs.ReadFile(folder, name)
			if err != nil {
				return nil, err
			}
			objects, err := templates.Objects(name, string(text))
			if err != nil {
				return nil, err
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

// Run applies Objects and waits until they are ready. It is safe to repeat, also over what the Helm chart installed. It does
// nothing if a newer Slipway has installed them, because older CRDs would drop the newer fields from every record.
func Run(ctx context.Context, admin *object.Client) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	objects, err := Objects()
	if err != nil {
		return err
	}
	if newer, err := newerIsInstalled(ctx, admin, objects); newer || err != nil {
		return err
	}
	owner := object.Owner{ID: initOwner, Adopt: true}
	var problems []error
	for _, o := range objects {
		_, err := admin.Diff(ctx, o, owner)
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	for _, o := range objects {
		change, err := admin.Apply(ctx, o, owner)
		if err != nil {
			return err
		}
		if err := admin.WaitReady(ctx, change.Object); err != nil {
			return err
		}
	}
	return nil
}

// revisionAnnotation is on one of the Objects, and holds the revision of them all.
const revisionAnnotation = "slipway.dev/revision"

func newerIsInstalled(ctx context.Context, admin *object.Client, objects []*unstructured.Unstructured) (bool, error) {
	revision := func(o *unstructured.Unstructured) int {
		n, _ := strconv.Atoi(o.GetAnnotations()[revisionAnnotation]) // An object with no revision counts as the oldest.
		return n
	}
	ours := slices.MaxFunc(objects, func(a, b *unstructured.Unstructured) int { return revision(a) - revision(b) })
	live, err := admin.Find(ctx, object.RefOf(ours))
	return live != nil && revision(live) > revision(ours), err
}

// Missing lists what the admin cluster lacks before it can create clusters, and how to install each.
func Missing(admin *object.Client) (missing []string, err error) {
	served, err := admin.Discovery().ServerGroups()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(served.Groups, func(g metav1.APIGroup) bool { return g.Name == "cluster.x-k8s.io" }) {
		missing = append(missing, `Cluster API: install it with "clusterctl init". Records with spec.existing work without it`)
	}
	// Providers choose their own API groups, but by convention an infrastructure provider's has this prefix.
	if !slices.ContainsFunc(served.Groups, func(g metav1.APIGroup) bool { return strings.HasPrefix(g.Name, "infrastructure.") }) {
		missing = append(missing, `an infrastructure provider: install one with "clusterctl init --infrastructure NAME"`)
	}
	return missing, nil
}
