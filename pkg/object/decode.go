package object

import (
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// newDynamicClient returns client-go's dynamic client with a decoder that parses each response once. client-go's own parses
// it four times, to find its kind and to see whether it is a list, and that was the largest cost of a run.
func newDynamicClient(config *rest.Config, client *http.Client) (dynamic.Interface, error) {
	config = dynamic.ConfigFor(config)
	config.GroupVersion, config.NegotiatedSerializer = nil, parseOnceSerializer{config.NegotiatedSerializer}
	requests, err := rest.UnversionedRESTClientForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	return dynamic.New(requests), nil
}

type parseOnceSerializer struct{ runtime.NegotiatedSerializer }

func (parseOnceSerializer) DecoderToVersion(usual runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	return parseOnceDecoder{usual}
}

// parseOnceDecoder leaves all but plain objects and lists to the usual decoder.
type parseOnceDecoder struct{ usual runtime.Decoder }

func (d parseOnceDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	parsed := &unstructured.Unstructured{}
	if json.Unmarshal(data, &parsed.Object) != nil || parsed.GetAPIVersion() == "" || parsed.GetKind() == "" || parsed.GetKind() == "Status" {
		return d.usual.Decode(data, defaults, into)
	}
	kind := parsed.GroupVersionKind()
	switch into := into.(type) {
	case nil:
		return parsed, &kind, nil
	case *unstructured.Unstructured:
		into.Object = parsed.Object
		return into, &kind, nil
	case *unstructured.UnstructuredList:
		list, err := parsed.ToList()
		if err != nil || len(list.Items) == 0 {
			break
		}
		delete(list.Object, "items")
		// The items of a list of a built-in kind do not name it.
		for i := range list.Items {
			if item := &list.Items[i]; item.GetKind() == "" && item.GetAPIVersion() == "" {
				item.SetGroupVersionKind(kind.GroupVersion().WithKind(strings.TrimSuffix(kind.Kind, "List")))
			}
		}
		*into = *list
		return into, &kind, nil
	}
	return d.usual.Decode(data, defaults, into)
}
