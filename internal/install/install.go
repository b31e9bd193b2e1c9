// Package install prepares an admin cluster for Slipway.
package install

import (
	"context"
	"errors"
	"io/fs"
	"time"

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

// Run applies Objects and returns when they are in force. It may be repeated, also over what the Helm chart installed.
func Run(ctx context.Context, admin *object.Client) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	objects, err := Objects()
	if err != nil {
		return err
	}
	owner := object.Owner{ID: "slipway", Adopt: true}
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

// Missing says what the admin cluster lacks before it can make clusters, and how to get it.
func Missing(admin *object.Client) ([]string, error) {
	groups, err := admin.Discovery().ServerGroups()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, group := range groups.Groups {
		names = append(names, group.Name)
	}
	return missingFrom(names), nil
}
