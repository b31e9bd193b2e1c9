package chart

import (
	"context"
	"crypto/sha256"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// ErrNotMapping says that a YAML document is a list or a scalar.
var ErrNotMapping = errors.New("the document is not a mapping")

// parsedFactor is about how many times more memory a document takes once it is parsed.
const parsedFactor = 6

// ParseDocument returns the content of one YAML document of a manifest, which is empty for an empty document. A run parses each
// several times, and most are the same in every cluster, so the Fetcher keeps them by their text. It keeps no Secret.
func (f *Fetcher) ParseDocument(ctx context.Context, text []byte) (map[string]any, error) {
	key := sha256.Sum256(text)
	content, err := f.documents.Get(context.WithoutCancel(ctx), key, func() (content map[string]any, weight int, _ error) {
		asJSON, err := yaml.YAMLToJSON(text)
		// The decoder's own errors quote the whole document, which may be a Secret.
		if err == nil && json.Unmarshal(asJSON, &content) != nil {
			err = ErrNotMapping
		}
		return content, parsedFactor*len(text) + 512, err
	})
	if content["kind"] == "Secret" || content["items"] != nil {
		f.documents.Forget(key)
	}
	return runtime.DeepCopyJSON(content), err
}
