package simulated

import (
	"bytes"
	"errors"
	"net/http"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

// write creates, updates or applies an object. The caller holds mu.
func (c *cluster) write(r *request) (code int, body []byte, err error) {
	if patch := r.Header.Get("Content-Type"); r.Method == http.MethodPatch && patch != string(types.ApplyYAMLPatchType) {
		return 0, nil, apierrors.NewMethodNotSupported(r.kind.resource, patch)
	}
	sent, err := r.object()
	if err != nil {
		return 0, nil, err
	}
	if r.Method == http.MethodPost {
		if sent.GetName() == "" {
			sent.SetName(sent.GetGenerateName() + rand.String(5))
		}
		r.name = sent.GetName()
	}
	live, err := c.liveObject(r, sent)
	if err != nil {
		return 0, nil, err
	}
	next, err := merge(r, live, sent)
	if err != nil {
		return 0, nil, err
	}
	code, event := http.StatusOK, watch.Modified
	if c.objects[r.key] == nil {
		code, event = http.StatusCreated, watch.Added
	}
	body = encode(next)
	if r.dryRun || (event == watch.Modified && bytes.Equal(body, c.objects[r.key].json)) {
		return code, body, nil
	}
	body = c.commit(r.key, event, next).json
	// Readiness is a later version than the one in the answer, so that a client has to wait for it.
	if r.kind.Kind == "Deployment" && next.GetGeneration() != live.GetGeneration() {
		next.Object["status"] = rolledOut(next)
		c.commit(r.key, watch.Modified, next)
	}
	return code, body, nil
}

// liveObject returns the object that a write may replace, which is empty if there is none.
func (c *cluster) liveObject(r *request, sent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	switch s := c.objects[r.key]; {
	case r.kind.namespaced && c.objects[key{kind: c.namespaces, name: r.namespace}] == nil:
		return nil, apierrors.NewNotFound(c.namespaces.resource, r.namespace)
	case s == nil && r.Method == http.MethodPut:
		return nil, apierrors.NewNotFound(r.kind.resource, r.name)
	case s == nil:
		empty := &unstructured.Unstructured{}
		empty.SetGroupVersionKind(r.kind.GroupVersionKind)
		return empty, nil
	case r.Method == http.MethodPost:
		return nil, apierrors.NewAlreadyExists(r.kind.resource, r.name)
	default:
		live := s.decode()
		return live, checkPreconditions(r, live, sent.GetUID(), sent.GetResourceVersion())
	}
}

func checkPreconditions(r *request, live *unstructured.Unstructured, uid types.UID, version string) error {
	if (uid != "" && uid != live.GetUID()) || (version != "" && version != live.GetResourceVersion()) {
		return apierrors.NewConflict(r.kind.resource, r.name, errors.New("the object has been modified"))
	}
	return nil
}

// merge returns what a write makes of an object, with the fields that only the server sets.
func merge(r *request, live, sent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var next *unstructured.Unstructured
	if r.Method == http.MethodPatch {
		merged, err := r.kind.fields.Apply(live.DeepCopy(), sent, r.manager(), r.query.Get("force") == "true")
		if err != nil {
			return nil, err
		}
		next = merged.(*unstructured.Unstructured)
	} else {
		next = r.kind.fields.UpdateNoErrors(live.DeepCopy(), sent, r.manager()).(*unstructured.Unstructured)
	}
	next.SetUID(live.GetUID())
	next.SetCreationTimestamp(live.GetCreationTimestamp())
	next.SetResourceVersion(live.GetResourceVersion())
	next.SetGeneration(live.GetGeneration())
	if live.GetUID() == "" {
		next.SetUID(uuid.NewUUID())
		next.SetCreationTimestamp(metav1.Now())
	}
	if !reflect.DeepEqual(live.Object["spec"], next.Object["spec"]) {
		next.SetGeneration(live.GetGeneration() + 1)
	}
	delete(next.Object, "status")
	if live.Object["status"] != nil {
		next.Object["status"] = live.Object["status"]
	}
	return next, nil
}

func rolledOut(deployment *unstructured.Unstructured) map[string]any {
	replicas, set, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	if !set {
		replicas = 1
	}
	return map[string]any{
		"observedGeneration": deployment.GetGeneration(),
		"replicas":           replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
		"conditions": []any{
			map[string]any{"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
			map[string]any{"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
		},
	}
}

// remove deletes an object at once, whatever its finalizers. The caller holds mu.
func (c *cluster) remove(r *request, s *stored) error {
	live := s.decode()
	want := ptr.Deref(r.deletion.Preconditions, metav1.Preconditions{})
	if err := checkPreconditions(r, live, ptr.Deref(want.UID, ""), ptr.Deref(want.ResourceVersion, "")); err != nil || r.dryRun {
		return err
	}
	c.commit(r.key, watch.Deleted, live)
	return nil
}
