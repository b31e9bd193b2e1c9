// Package overlay makes a cluster's clients read objects that are not stored yet, so that the engine can plan with them.
package overlay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// Overlay holds objects that replace or add to a cluster's. The zero value is empty. It is safe for concurrent use.
type Overlay struct {
	mu      sync.Mutex
	objects map[target]*unstructured.Unstructured
}

// target is what a request's path names. The name is empty for a list.
type target struct {
	resource        schema.GroupResource
	namespace, name string
}

// Put adds an object, which the caller must not change afterwards.
func (o *Overlay) Put(resource schema.GroupResource, object *unstructured.Unstructured) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.objects == nil {
		o.objects = map[target]*unstructured.Unstructured{}
	}
	o.objects[target{resource, object.GetNamespace(), object.GetName()}] = object
}

// HideSecret returns why a Secret may not be read, or nil.
type HideSecret func(ctx context.Context, namespace, name string) error

// Wrap returns a configuration whose gets and lists see the overlay, and whose gets of hidden Secrets are Forbidden.
// hide may be nil. Watches and dry runs go to the server as they are.
func (o *Overlay) Wrap(cfg *rest.Config, hide HideSecret) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{overlay: o, hide: hide, next: next} })
	return cfg
}

type transport struct {
	overlay *Overlay
	hide    HideSecret
	next    http.RoundTripper
}

// resourcePath is not anchored at the start, since a proxy such as Rancher's puts a prefix there.
var resourcePath = regexp.MustCompile(`/(?:api/v1|apis/([^/]+)/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?$`)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	parts := resourcePath.FindStringSubmatch(request.URL.Path)
	if parts == nil || request.Method != http.MethodGet || request.URL.Query().Has("watch") {
		return t.next.RoundTrip(request)
	}
	asked := target{schema.GroupResource{Group: parts[1], Resource: parts[3]}, parts[2], parts[4]}
	if t.hide != nil && asked.resource == (schema.GroupResource{Resource: "secrets"}) && asked.name != "" {
		if why := t.hide(request.Context(), asked.namespace, asked.name); why != nil {
			status := apierrors.NewForbidden(asked.resource, asked.name, why).ErrStatus
			status.APIVersion, status.Kind, status.Message = "v1", "Status", why.Error()
			return respond(request, http.StatusForbidden, status)
		}
	}
	found := t.overlay.find(asked)
	switch {
	case len(found) == 0:
		return t.next.RoundTrip(request)
	case asked.name != "":
		return respond(request, http.StatusOK, found[0])
	}
	return t.list(request, found)
}

func (o *Overlay) find(asked target) (found []*unstructured.Unstructured) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if asked.name != "" {
		if object := o.objects[asked]; object != nil {
			found = append(found, object)
		}
		return found
	}
	for has, object := range o.objects {
		if has.resource == asked.resource && (asked.namespace == "" || asked.namespace == has.namespace) {
			found = append(found, object)
		}
	}
	return found
}

// list merges objects into the server's answer, in the server's order.
func (t transport) list(request *http.Request, objects []*unstructured.Unstructured) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "application/json")
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	defer func() { _ = response.Body.Close() }()
	body, readErr := io.ReadAll(response.Body)
	list := &unstructured.UnstructuredList{}
	selector, err := labels.Parse(request.URL.Query().Get("labelSelector"))
	if err := errors.Join(readErr, err, list.UnmarshalJSON(body)); err != nil {
		return nil, err
	}
	keyOf := func(o *unstructured.Unstructured) string { return path.Join(o.GetNamespace(), o.GetName()) }
	replaced := map[string]bool{}
	for _, o := range objects {
		replaced[keyOf(o)] = true
	}
	list.Items = slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool { return replaced[keyOf(&o)] })
	for _, o := range objects {
		if selector.Matches(labels.Set(o.GetLabels())) {
			list.Items = append(list.Items, *o)
		}
	}
	slices.SortFunc(list.Items, func(a, b unstructured.Unstructured) int { return cmp.Compare(keyOf(&a), keyOf(&b)) })
	return respond(request, http.StatusOK, list)
}

func respond(request *http.Request, code int, value any) (*http.Response, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Request: request, StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}, nil
}
