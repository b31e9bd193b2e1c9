package simulated

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
)

// maxBody is the real server's limit.
const maxBody = 3 << 20

// request is a request about objects. An empty namespace or name in its key means all.
type request struct {
	*http.Request
	key
	query    url.Values
	body     []byte
	dryRun   bool
	labels   labels.Selector
	fields   fields.Selector
	deletion metav1.DeleteOptions
}

func (c *catalog) parse(r *http.Request) (req *request, err error) {
	req = &request{Request: r, query: r.URL.Query()}
	unserved := apierrors.NewGenericServerResponse(http.StatusNotFound, r.Method, schema.GroupResource{}, "", "", 0, false)
	parts, prefix := strings.Split(r.PathValue("path"), "/"), 3
	if parts[0] == "api" {
		prefix = 2
	}
	if len(parts) <= prefix {
		return nil, unserved
	}
	rest := parts[prefix:]
	if len(rest) > 2 && rest[0] == "namespaces" {
		req.namespace, rest = rest[1], rest[2:]
	}
	req.kind = c.kinds[path.Join(path.Join(parts[:prefix]...), rest[0])]
	if req.kind == nil || len(rest) > 2 {
		return nil, unserved
	}
	if len(rest) == 2 {
		req.name = rest[1]
	}
	var labelsErr, fieldsErr error
	req.labels, labelsErr = labels.Parse(req.query.Get("labelSelector"))
	req.fields, fieldsErr = fields.ParseSelector(req.query.Get("fieldSelector"))
	req.body, err = io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	if err == nil && r.Method == http.MethodDelete && len(req.body) > 0 {
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(req.body, nil, &req.deletion)
	}
	if err := errors.Join(err, labelsErr, fieldsErr); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	req.dryRun = req.query.Has("dryRun") || len(req.deletion.DryRun) > 0
	return req, nil
}

func (r *request) matches(s *stored) bool {
	return s.kind == r.kind && (r.namespace == "" || r.namespace == s.namespace) && r.labels.Matches(s.labels) &&
		(r.fields.Empty() || r.fields.Matches(fields.Set{"metadata.name": s.name, "metadata.namespace": s.namespace, "type": s.secretType}))
}

func (r *request) manager() string {
	program, _, _ := strings.Cut(r.UserAgent(), "/")
	return cmp.Or(r.query.Get("fieldManager"), program)
}

// object decodes the body, which typed clients send as protobuf.
func (r *request) object() (*unstructured.Unstructured, error) {
	o := &unstructured.Unstructured{}
	var err error
	if r.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
		var typed runtime.Object
		typed, _, err = scheme.Codecs.UniversalDeserializer().Decode(r.body, nil, nil)
		if err == nil {
			o.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		}
	} else {
		var data []byte
		data, err = yaml.ToJSON(r.body)
		if err == nil {
			err = o.UnmarshalJSON(data)
		}
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	o.SetGroupVersionKind(r.kind.GroupVersionKind)
	o.SetNamespace(r.namespace)
	return o, nil
}

func answer(w http.ResponseWriter, code int, body []byte) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_, _ = w.Write(body)
}

func fail(w http.ResponseWriter, err error) {
	code, body := statusOf(err)
	answer(w, code, body)
}

func statusOf(err error) (code int, body []byte) {
	var known *apierrors.StatusError
	if !errors.As(err, &known) {
		known = apierrors.NewInternalError(err)
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, _ = json.Marshal(status) // It holds only strings and numbers.
	return int(status.Code), body
}
