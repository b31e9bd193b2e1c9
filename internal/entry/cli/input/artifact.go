package input

import (
	"context"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/platform"
)

// artifactLabel marks an OCIRepository of Flux whose artifact holds a Platform. Its value is the platform's name.
const artifactLabel = "slipway.dev/platform"

// ArtifactManifests returns the objects with which Flux applies a Platform from an OCI registry.
func ArtifactManifests(ref v1.VersionedRef, a platform.Artifact) []map[string]any {
	metadata := map[string]any{"namespace": "flux-system", "name": "platform-" + ref.ObjectName(), "labels": map[string]string{artifactLabel: ref.Name}}
	source := map[string]any{"url": a.URL, "ref": map[string]string{"digest": a.Digest}, "interval": "1h"}
	if a.PlainHTTP {
		source["insecure"] = true
	}
	return []map[string]any{
		{"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "OCIRepository", "metadata": metadata, "spec": source},
		{"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": map[string]any{
			"sourceRef": map[string]any{"kind": "OCIRepository", "name": metadata["name"]}, "interval": "1h", "prune": false,
		}},
	}
}

func isArtifact(doc *yamlfile.Document) bool {
	return doc.Kind() == "OCIRepository" && doc.Has("metadata.labels["+artifactLabel+"]")
}

func pullArtifact(ctx context.Context, doc *yamlfile.Document) (*v1.Platform, error) {
	a := platform.Artifact{URL: doc.Scalar("spec.url"), Digest: doc.Scalar("spec.ref.digest"), PlainHTTP: doc.Scalar("spec.insecure") == "true"}
	if a.Digest == "" {
		return nil, doc.Locate(problem.Field("spec.ref.digest", "is required, since a tag could change between the plan and the sync"))
	}
	return a.Pull(ctx, platform.PublishOptions{Login: SourceLogin})
}
