// Package signature finds and verifies cosign's signatures in a registry or an archive. It asks no other service, so it works
// offline. It reads both of cosign's forms: a Sigstore bundle that refers to its subject, and the tag that cosign 2 writes.
package signature

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
)

// Attached is the manifest of a signature, an attestation or a bill of materials.
type Attached struct {
	ocispec.Descriptor
	// Tag is empty if the manifest names its subject itself.
	Tag string
}

// Find returns all that is attached to a manifest.
func Find(ctx context.Context, repo *remote.Repository, subject ocispec.Descriptor) (all []Attached, _ error) {
	referrers, err := registry.Referrers(ctx, repo, subject, "")
	if err != nil {
		return nil, fmt.Errorf("listing the signatures of %s: %w", subject.Digest, err)
	}
	for _, referrer := range referrers {
		all = append(all, Attached{Descriptor: referrer})
	}
	for _, suffix := range []string{".sig", ".att", ".sbom"} {
		tag := tagOf(subject.Digest) + suffix
		found, err := repo.Resolve(ctx, tag)
		if err == nil {
			all = append(all, Attached{Descriptor: found, Tag: tag})
		} else if !errors.Is(err, errdef.ErrNotFound) {
			return nil, fmt.Errorf("finding the signatures of %s: %w", subject.Digest, err)
		}
	}
	return all, nil
}

func tagOf(subject digest.Digest) string { return strings.Replace(subject.String(), ":", "-", 1) }

// IsTag reports whether a tag is one under which cosign attaches things. Those move whenever a signature is added.
func IsTag(tag string) bool {
	name, _, found := strings.Cut(tag, ".")
	return found && digest.Digest(strings.Replace(name, "-", ":", 1)).Validate() == nil
}
