package driver

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/admin/setup"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Init installs Slipway's CRDs, namespace and admission policies in the admin cluster, and publishes the built-in
// templates. It is safe to repeat, and changes no workload cluster. It returns what the admin cluster still lacks to create
// clusters, such as Cluster API.
func (d *Driver) Init(ctx context.Context) (missing []string, err error) {
	ctx = logging.NewContext(ctx, d.logger)
	if err := d.pingAdmin(ctx); err != nil {
		return nil, err
	}
	if err := setup.Run(ctx, d.admin); err != nil {
		return nil, err
	}
	templates, err := catalog.Builtin(ctx)
	if err != nil {
		return nil, err
	}
	for _, template := range templates {
		if _, err := d.publish(ctx, template, false); err != nil {
			return nil, err
		}
	}
	return setup.Missing(d.admin)
}

// Publish stores a *v1alpha1.Platform or a *v1alpha1.ClusterTemplate, and reports whether it was new. Publishing the same
// content again does nothing. Publishing other content under the same version is an error.
func (d *Driver) Publish(ctx context.Context, o runtime.Object) (created bool, err error) {
	if err := d.checkAdmin(ctx); err != nil {
		return false, err
	}
	return d.publish(logging.NewContext(ctx, d.logger), o, false)
}

// CheckPublish returns the error that Publish would, and writes nothing.
func (d *Driver) CheckPublish(ctx context.Context, o runtime.Object) error {
	if err := d.checkAdmin(ctx); err != nil {
		return err
	}
	_, err := d.publish(ctx, o, true)
	return err
}

func (d *Driver) publishSources(ctx context.Context, sources Sources, dryRun bool) error {
	var templateErr, platformErr error
	if sources.Template != nil {
		_, templateErr = d.publish(ctx, sources.Template, dryRun)
	}
	if sources.Platform != nil {
		_, platformErr = d.publish(ctx, sources.Platform, dryRun)
	}
	return errors.Join(templateErr, platformErr)
}

func (d *Driver) publish(ctx context.Context, o runtime.Object, dryRun bool) (created bool, err error) {
	manifest, err := publishable(o)
	if err != nil {
		return false, err
	}
	ref := object.RefOf(manifest)
	live, err := d.admin.Get(ctx, ref)
	if object.IsAbsent(err) {
		options := metav1.CreateOptions{FieldManager: d.fieldManager, FieldValidation: metav1.FieldValidationStrict}
		if dryRun {
			options.DryRun = []string{metav1.DryRunAll}
		}
		err = d.admin.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
			_, err := r.Create(ctx, manifest, options)
			return err
		})
		switch {
		case err == nil:
			return true, nil
		case object.IsRefusal(err):
			return false, problem.New("%v", err)
		case apierrors.IsAlreadyExists(err):
			live, err = d.admin.Get(ctx, ref)
		}
	}
	if err != nil {
		return false, fmt.Errorf("publishing %s: %w", ref, err)
	}
	if equal, err := sameContent(o, live); err != nil || equal {
		return false, err
	}
	return false, problem.New("%s is already published with other content, and a published version never changes; raise its version", ref)
}

// publishable returns the manifest to store, which is named after the version and has no status.
func publishable(o runtime.Object) (*unstructured.Unstructured, error) {
	clean := func(m metav1.ObjectMeta, version v1.VersionedRef) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: version.ObjectName(), Labels: m.Labels, Annotations: m.Annotations}
	}
	switch given := o.(type) {
	case *v1.ClusterTemplate:
		o = &v1.ClusterTemplate{ObjectMeta: clean(given.ObjectMeta, given.Spec.VersionedRef), Spec: given.Spec}
		o.GetObjectKind().SetGroupVersionKind(gvr.ClusterTemplate)
	case *v1.Platform:
		o = &v1.Platform{ObjectMeta: clean(given.ObjectMeta, given.Spec.VersionedRef), Spec: given.Spec}
		o.GetObjectKind().SetGroupVersionKind(gvr.Platform)
	default:
		return nil, fmt.Errorf("a %T cannot be published; only platforms and cluster templates can", o)
	}
	return object.From(o)
}

// sameContent compares a template or a platform with the stored one of its version.
func sameContent(o runtime.Object, live *unstructured.Unstructured) (bool, error) {
	if template, ok := o.(*v1.ClusterTemplate); ok {
		var stored v1.ClusterTemplate
		err := object.Into(live, &stored)
		return err == nil && capi.SameContent(template, &stored), err
	}
	var stored v1.Platform
	err := object.Into(live, &stored)
	return err == nil && platform.SameContent(o.(*v1.Platform), &stored), err
}
