package simulated

import (
	"context"
	"net/http"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
)

// historyLength is how many changes a watch may fall behind before it expires.
const historyLength = 64

type key struct {
	kind            *kind
	namespace, name string
}

// stored is one version of an object, and never changes. It is kept encoded, which saves memory and work for each read.
type stored struct {
	key
	labels     labels.Set
	secretType string
	json       []byte
}

// change holds an object before and after a write. One that is new has no before.
type change struct {
	event         watch.EventType
	before, after *stored
}

type cluster struct {
	namespaces *kind

	mu      sync.Mutex
	objects map[key]*stored
	// version is that of the last change in history, and each change adds one.
	version int
	history []change
	// changed is closed and replaced at each change.
	changed chan struct{}
	// resumed is nil unless the cluster hangs, and is closed when that ends.
	resumed chan struct{}
}

func newCluster(kinds *catalog) *cluster {
	c := &cluster{namespaces: kinds.kinds["api/v1/namespaces"], objects: map[key]*stored{}, changed: make(chan struct{})}
	for _, name := range []string{"default", "kube-system"} {
		o := &unstructured.Unstructured{}
		o.SetGroupVersionKind(c.namespaces.GroupVersionKind)
		o.SetName(name)
		o.SetUID(uuid.NewUUID())
		c.commit(key{kind: c.namespaces, name: name}, watch.Added, o)
	}
	return c
}

func (c *cluster) hang() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resumed == nil {
		c.resumed = make(chan struct{})
	}
}

func (c *cluster) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resumed != nil {
		close(c.resumed)
		c.resumed = nil
	}
}

// awaitAnswering blocks while the cluster hangs. It returns false if ctx has ended.
func (c *cluster) awaitAnswering(ctx context.Context) bool {
	c.mu.Lock()
	resumed := c.resumed
	c.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (c *cluster) serve(w http.ResponseWriter, r *request) {
	if watching, _ := strconv.ParseBool(r.query.Get("watch")); watching {
		c.watch(w, r)
		return
	}
	if code, body, err := c.handle(r); err != nil {
		fail(w, err)
	} else {
		answer(w, code, body)
	}
}

func (c *cluster) handle(r *request) (code int, body []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch live := c.objects[r.key]; {
	case r.Method == http.MethodGet && r.name == "":
		return http.StatusOK, c.list(r), nil
	case (r.Method == http.MethodPost) != (r.name == ""):
		return 0, nil, apierrors.NewMethodNotSupported(r.kind.resource, r.Method)
	case r.Method == http.MethodPost, r.Method == http.MethodPut, r.Method == http.MethodPatch:
		return c.write(r)
	case live == nil:
		return 0, nil, apierrors.NewNotFound(r.kind.resource, r.name)
	case r.Method == http.MethodDelete:
		return http.StatusOK, live.json, c.remove(r, live)
	default:
		return http.StatusOK, live.json, nil
	}
}

// commit gives an object the next resource version, stores it and notifies the watches. The caller holds mu.
func (c *cluster) commit(at key, event watch.EventType, o *unstructured.Unstructured) *stored {
	c.version++
	o.SetResourceVersion(strconv.Itoa(c.version))
	s := &stored{key: at, labels: o.GetLabels(), json: encode(o)}
	s.secretType, _ = o.Object["type"].(string)
	c.history = append(c.history[max(0, len(c.history)+1-historyLength):], change{event: event, before: c.objects[at], after: s})
	c.objects[at] = s
	if event == watch.Deleted {
		delete(c.objects, at)
	}
	close(c.changed)
	c.changed = make(chan struct{})
	return s
}

func encode(o *unstructured.Unstructured) []byte {
	data, _ := o.MarshalJSON() // It was decoded from a request.
	return data[:len(data)-1]  // A watch event must fit on one line.
}

func (s *stored) decode() *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	_ = o.UnmarshalJSON(s.json) // encode made it.
	return o
}
