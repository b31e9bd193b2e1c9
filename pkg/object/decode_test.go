package object

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func TestParsingOnceGivesWhatClientGoDoes(t *testing.T) {
	usual := dynamic.ConfigFor(&rest.Config{}).NegotiatedSerializer.SupportedMediaTypes()[0].Serializer
	anything, object := func() runtime.Object { return nil }, func() runtime.Object { return &unstructured.Unstructured{} }
	list := func() runtime.Object { return &unstructured.UnstructuredList{} }
	for response, targets := range map[string][]func() runtime.Object{
		`{"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 9007199254740993, "ratio": 0.5, "none": null}}`: {anything, object},
		`{"apiVersion": "v1", "kind": "SecretList", "metadata": {"continue": "x"}, "items": [{"metadata": {"name": "a"}}]}`:   {list},
		`{"apiVersion": "example.com/v1", "kind": "Widgets", "items": [{"apiVersion": "example.com/v1", "kind": "Widget"}]}`:  {list},
		`{"apiVersion": "v1", "kind": "PodList", "items": null}`:                                                              {list},
		`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410}`:                                            {anything, object},
		`{"metadata": {"name": "no kind"}}`: {anything, object},
		`<html>a proxy's page</html>`:       {anything, object, list},
	} {
		for _, into := range targets {
			want, _, wantErr := usual.Decode([]byte(response), nil, into())
			got, _, err := parseOnceDecoder{usual}.Decode([]byte(response), nil, into())
			assert.Equal(t, want, got, response)
			assert.Equal(t, wantErr, err, response)
		}
	}
}
