package platform

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/helm/chart"
)

// artifactSource names the login for a registry of artifacts.
const artifactSource = "artifact"

// Artifact is a Platform object in an OCI registry. Its one layer is a gzipped tar with the manifest, which is the form that
// Flux and Argo CD apply.
type Artifact struct {
	// URL is oci://host/path/name.
	URL, Digest string
	PlainHTTP   bool
}

func (a Artifact) source(o PublishOptions) (registry chart.Source, name string, err error) {
	parent, name := path.Split(a.URL)
	s := source{Name: artifactSource, URL: parent, PlainHTTP: a.PlainHTTP}
	registry, err = o.withLogin([]source{s}, artifactSource)
	return registry, name, err
}

// PushArtifact stores a Platform under an oci:// address, with its name as the repository and its version as the tag.
func PushArtifact(ctx context.Context, packed *v1.Platform, address string, o PublishOptions) (a Artifact, _ error) {
	manifest, err := json.Marshal(map[string]any{
		"apiVersion": v1.GroupVersion.String(), "kind": v1.PlatformKind, "metadata": map[string]string{"name": packed.Name}, "spec": packed.Spec,
	})
	if err != nil {
		return a, err
	}
	var layer bytes.Buffer
	zipped := gzip.NewWriter(&layer)
	files := tar.NewWriter(zipped)
	headerErr := files.WriteHeader(&tar.Header{Name: packed.Name + ".yaml", Mode: 0o644, Size: int64(len(manifest))})
	_, err = files.Write(manifest)
	if err := errors.Join(headerErr, err, files.Close(), zipped.Close()); err != nil {
		return a, err
	}
	a = Artifact{URL: strings.TrimSuffix(address, "/") + "/" + packed.Spec.Name, PlainHTTP: o.PlainHTTP || isLoopback(address)}
	registry, name, err := a.source(o)
	if err == nil {
		a.Digest, err = chart.PushLayer(ctx, registry, name, packed.Spec.Version, layer.Bytes())
	}
	return a, err
}

// Pull returns the Platform in an artifact. It uses only the options' Login.
func (a Artifact) Pull(ctx context.Context, o PublishOptions) (*v1.Platform, error) {
	registry, name, err := a.source(o)
	if err != nil {
		return nil, err
	}
	layer, err := chart.PullLayer(ctx, registry, name, a.Digest)
	if err != nil {
		return nil, err
	}
	name = a.URL + "@" + a.Digest
	manifest, err := firstFile(layer)
	if err != nil {
		return nil, problem.At(name, 0, `holds no Platform (%v); make it with "slipway platform publish --artifact"`, err)
	}
	documents, err := yamlfile.Parse(name, manifest)
	if err == nil && len(documents) != 1 {
		err = problem.At(name, 0, "must hold one Platform, and has %d documents", len(documents))
	}
	if err != nil {
		return nil, err
	}
	return kinds.Platform(documents[0])
}

// firstFile refuses a second file, which a GitOps tool would apply and a plan would not show.
func firstFile(layer []byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(layer))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(io.LimitReader(unzipped, 4*maxPacked))
	if _, err := files.Next(); err != nil {
		return nil, err
	}
	content, err := io.ReadAll(files)
	if _, next := files.Next(); err == nil && !errors.Is(next, io.EOF) {
		err = errors.New("it has more than one file")
	}
	return content, err
}
