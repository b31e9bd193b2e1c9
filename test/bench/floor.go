package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"slipway.dev/slipway/pkg/templates"
)

// floor is the lower bound: it creates objects that are already rendered, and stores no release.
func floor(_ context.Context, t *sampleRun) (timed, error) {
	objects := map[string][]*unstructured.Unstructured{}
	for _, r := range t.workload.releases {
		var err error
		objects[r.Name], err = render(t.archive(r.Chart), r)
		if err != nil {
			return nil, err
		}
	}
	resources, err := t.resourcesOf(slices.Concat(slices.Collect(maps.Values(objects))...))
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(t.cluster.Config)
	return func(ctx context.Context) (usage, error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		await := watchReady(ctx, client, appsv1.SchemeGroupVersion.WithResource("deployments"), func(o *unstructured.Unstructured) bool {
			available, _, _ := unstructured.NestedInt64(o.Object, "status", "availableReplicas")
			return available > 0
		})
		return usage{}, inParallel(ctx, t.workload.releases, func(ctx context.Context, r release) error {
			for _, o := range objects[r.Name] {
				if _, err := client.Resource(resources[o.GetKind()]).Namespace(r.Namespace).Create(ctx, o, metav1.CreateOptions{}); err != nil {
					return err
				}
			}
			return await(r.Name)
		})
	}, err
}

func render(archive string, r release) ([]*unstructured.Unstructured, error) {
	c, err := loader.Load(archive)
	if err != nil {
		return nil, err
	}
	values, err := util.ToRenderValues(c, r.Values, common.ReleaseOptions{Name: r.Name, Namespace: r.Namespace}, nil)
	if err != nil {
		return nil, err
	}
	files, err := engine.Render(c, values)
	if err != nil {
		return nil, err
	}
	return templates.Objects(r.Chart, strings.Join(slices.Sorted(maps.Values(files)), "\n---\n"))
}

// resourcesOf does discovery before timing begins.
func (t *sampleRun) resourcesOf(objects []*unstructured.Unstructured) (map[string]schema.GroupVersionResource, error) {
	resources := map[string]schema.GroupVersionResource{}
	for _, o := range objects {
		mapping, err := t.client.Mapper().Find(o.GroupVersionKind())
		if err != nil {
			return nil, err
		}
		resources[o.GetKind()] = mapping.Resource
	}
	return resources, nil
}

// watchReady starts one watch in the workload's namespace, and returns a function that waits until an object has been ready.
func watchReady(
	ctx context.Context, client dynamic.Interface, resource schema.GroupVersionResource, ready func(*unstructured.Unstructured) bool,
) func(name string) error {
	var signals sync.Map
	signal := func(name string) chan struct{} {
		c, _ := signals.LoadOrStore(name, make(chan struct{}, 1))
		return c.(chan struct{})
	}
	seen := func(item any) {
		if o := item.(*unstructured.Unstructured); ready(o) {
			select {
			case signal(o.GetName()) <- struct{}{}:
			default:
			}
		}
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, namespace, 0, nil, nil).Informer()
	// This fails only on an informer that has been stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, item any) { seen(item) }})
	go informer.RunWithContext(ctx)
	return func(name string) error {
		select {
		case <-signal(name):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
