package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/object"
)

// workloadResources maps the kinds whose health is watched to their resources in apps/v1.
var workloadResources = map[string]string{
	"Deployment.apps": "deployments", "StatefulSet.apps": "statefulsets", "DaemonSet.apps": "daemonsets",
}

// Health is the state of a platform's Deployments, StatefulSets and DaemonSets.
type Health struct {
	// Down has a line for each that is down, with its step and the cause. It holds no secret.
	Down    []string
	watched []watchedWorkload
}

type watchedWorkload struct {
	ref object.Ref
	// required is false while a change to its step may be deleting it, or has yet to create it.
	required bool
	// hasReplicas says that its manifest asks for some, so that a scale to zero is an outage.
	hasReplicas bool
}

// workloadStatus has the fields of the three kinds that say whether one is down.
type workloadStatus struct {
	Spec   struct{ Replicas int32 }
	Status struct{ AvailableReplicas, DesiredNumberScheduled, NumberAvailable int32 }
}

// outage says how a workload is down, or returns "" if it is not. One with at least half of its pods available is not, so that a
// rolling update or the loss of a node is no outage.
func (w watchedWorkload) outage(live *workloadStatus) string {
	if live == nil && w.required {
		return "does not exist"
	} else if live == nil {
		return ""
	}
	available := live.Status.AvailableReplicas + live.Status.NumberAvailable
	switch wanted := live.Spec.Replicas + live.Status.DesiredNumberScheduled; {
	case wanted == 0 && w.hasReplicas && w.required:
		return "is scaled to 0"
	case 2*available < wanted:
		return fmt.Sprintf("has %d of %d pods available", available, wanted)
	}
	return ""
}

// read returns nil for a workload that does not exist. The server answers from its cache.
func (w watchedWorkload) read(ctx context.Context, apps rest.Interface) (*workloadStatus, error) {
	resource := workloadResources[w.ref.GroupVersionKind().GroupKind().String()]
	body, err := apps.Get().Namespace(w.ref.Namespace).Resource(resource).Name(w.ref.Name).
		Param("resourceVersion", "0").SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	live := &workloadStatus{}
	return live, json.Unmarshal(body, live)
}

func appsClient(config *rest.Config) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	apps, err := appsv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return apps.RESTClient(), nil
}

// AllUp reports whether none of the workloads that CheckHealth found is down now. It makes one request for each, and no other.
func (h *Health) AllUp(ctx context.Context, config *rest.Config) bool {
	apps, err := appsClient(config)
	return err == nil && !slices.ContainsFunc(h.watched, func(w watchedWorkload) bool {
		live, err := w.read(ctx, apps)
		return err != nil || w.outage(live) != ""
	})
}

// CheckHealth finds the platform's workloads in the inventory and Helm's storage, and reads each. It includes the held
// steps, renders nothing and writes nothing. It finds none in a cluster that another record than id's manages.
func CheckHealth(ctx context.Context, client *object.Client, id string) (*Health, error) {
	stored, d, err := readInventory(ctx, client, false)
	if err != nil || stored.Holder != id {
		return &Health{}, err
	}
	apps, err := appsClient(client.Config())
	if err != nil {
		return nil, err
	}
	health := &Health{}
	for _, entry := range stored.Steps {
		err := redact.Guard(ctx, storedWords(stored), !entry.Public, func(ctx context.Context) error {
			workloads, err := workloadsOf(ctx, d.info().helm, entry)
			if err != nil {
				return err
			}
			health.watched = append(health.watched, workloads...)
			for _, w := range workloads {
				live, err := w.read(ctx, apps)
				if err != nil {
					return err
				}
				if outage := w.outage(live); outage != "" {
					health.Down = append(health.Down, entry.Name+": "+redact.Sprintf(ctx, "%s", w.ref)+" "+outage+cause(ctx, client, w.ref))
				}
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
	}
	return health, nil
}

func workloadsOf(ctx context.Context, helm *release.Engine, entry stepEntry) (found []watchedWorkload, _ error) {
	isWorkload := func(ref object.Ref) bool { return workloadResources[ref.GroupVersionKind().GroupKind().String()] != "" }
	for _, ref := range entry.Objects {
		// Without a policy for drift, the step has yet to succeed with these objects.
		if isWorkload(ref) && entry.DriftDetection != nil {
			found = append(found, watchedWorkload{ref: ref, required: true})
		}
	}
	for _, ref := range entry.Releases {
		installed, err := helm.Inspect(ctx, ref, entry.DriftDetection)
		if err != nil {
			return nil, err
		}
		for _, o := range installed.Objects {
			if isWorkload(object.RefOf(o)) {
				replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
				found = append(found, watchedWorkload{ref: object.RefOf(o), required: installed.Deployed(), hasReplicas: replicas > 0})
			}
		}
	}
	return found, nil
}

// cause returns the end of a sentence with the root cause of an object's state, or "" if none is known.
func cause(ctx context.Context, client *object.Client, ref object.Ref) string {
	live, _ := client.Find(ctx, ref) // The caller has something to report already.
	if live == nil {
		return ""
	}
	if why := client.PodTrouble(ctx, live); why != "" {
		return redact.Sprintf(ctx, "; %s", why)
	}
	return ""
}
