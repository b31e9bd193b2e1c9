package faults

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// A write identifies a request, so that it equals the same request from a later process.
type write struct {
	// target is the cluster and the object's path. It is the same in every scenario.
	target, method string
	// content tells apart the writes to one object, such as each step of a channel's stored state.
	content string
}

var (
	// numbers are what differs when a write is repeated: times, counts and resource versions. The group is a version, which stays.
	numbers = regexp.MustCompile(`(\d+\.\d+\.\d+)|[\d.]+`)
	// outcomes are the fields of a status or an Event that change with the work, and not with the clock.
	outcomes = regexp.MustCompile(`"(phase|reason|status|type)":"\w+"`)
	// operatorLease ends the path of the Lease by which operators find each other alive.
	operatorLease = regexp.MustCompile(`/leases/operator(\.[^/]+)?$`)
)

// identify reads a write's body, and puts it back.
func (sc *scenario) identify(r *http.Request) (write, error) {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if err == nil && r.Method != http.MethodDelete && r.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
		var typed runtime.Object
		if typed, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil); err == nil {
			body, err = json.Marshal(typed)
		}
	}
	o := &unstructured.Unstructured{}
	_ = json.Unmarshal(body, &o.Object) // A JSON patch is no object, and has no name.
	target := r.URL.Path
	if r.Method == http.MethodPost {
		target = path.Join(target, o.GetName())
	}

	var content string
	switch collection, _, isEvent := strings.Cut(target, "/events"); {
	case isEvent:
		target, content = collection+"/events", fmt.Sprint(outcomes.FindAllString(string(body), -1))
	case strings.HasSuffix(target, "/status"):
		content = fmt.Sprint(outcomes.FindAllString(string(body), -1))
	case r.Method == http.MethodDelete, strings.Contains(target, "/leases/"):
	case strings.Contains(target, "/secrets/"):
		// A Secret's values are random or compressed. Helm's labels have the status of its release.
		content = fmt.Sprint(o.GetLabels(), dataKeys(o))
	case o.Object != nil:
		o.SetManagedFields(nil)
		content = fmt.Sprint(o.Object)
	default:
		content = string(body)
	}
	cluster := "admin "
	if sc.toWorkload(r) {
		cluster = "workload "
	}
	target = helmRevision.ReplaceAllString(sc.anonymous(target), "")
	return write{target: cluster + target, method: r.Method, content: numbers.ReplaceAllString(content, "$1")}, err
}

// isNoWork reports whether a write is an operator's heartbeat, or only asks for a user's name or rights.
func (w write) isNoWork() bool {
	return operatorLease.MatchString(w.target) || strings.HasSuffix(w.target, "reviews")
}
