package signature

import (
	"context"
	"crypto"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"oras.land/oras-go/v2/content"

	"slipway.dev/slipway/internal/base/problem"
)

const (
	bundleMediaType = "application/vnd.dev.sigstore.bundle"
	// signPredicate tells a signature from an attestation, such as the report of a scan, which approves of nothing.
	signPredicate = "https://sigstore.dev/cosign/sign/v1"
	maxSignature  = 1 << 20
)

// Policy says whose signature a chart must have: that of a key, or that of an identity.
type Policy struct {
	// Key is a public key as PEM, such as the content of cosign.pub.
	Key string `json:"key,omitempty"`
	// Identity is the subject of a keyless signature's certificate, and IdentityPattern a regular expression for all of it.
	Identity        string `json:"identity,omitempty"`
	IdentityPattern string `json:"identityPattern,omitempty"`
	// Issuer is the URL of the OIDC provider that vouched for that identity.
	Issuer string `json:"issuer,omitempty"`
	// TrustedRoot is the path, under files/, of Sigstore's trusted_root.json. An identity needs it.
	TrustedRoot string `json:"trustedRoot,omitempty"`
}

// Validate checks a Policy, which may be nil, against the files of its platform.
func (p *Policy) Validate(files map[string]string) (err error) {
	if p != nil {
		_, _, err = p.verifier(files)
	}
	return err
}

func (p *Policy) verifier(files map[string]string) (*verify.Verifier, verify.PolicyOption, error) {
	switch {
	case p.Key != "" && *p == Policy{Key: p.Key}:
		return keyVerifier(p.Key)
	case p.Key != "" || (p.Identity == "") == (p.IdentityPattern == "") || p.Issuer == "" || p.TrustedRoot == "":
		return nil, nil, errors.New("give either key, or issuer and trustedRoot with one of identity and identityPattern")
	}
	trusted, err := root.NewTrustedRootFromJSON([]byte(files[p.TrustedRoot]))
	if err != nil {
		return nil, nil, fmt.Errorf(`%s is missing, or is no trusted root; "cosign trusted-root create" prints one`, p.TrustedRoot)
	}
	pattern := p.IdentityPattern
	if pattern != "" {
		pattern = "^(?:" + pattern + ")$"
	}
	identity, err := verify.NewShortCertificateIdentity(p.Issuer, "", p.Identity, pattern)
	if err != nil {
		return nil, nil, err
	}
	options := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if len(trusted.CTLogs()) > 0 {
		options = append(options, verify.WithSignedCertificateTimestamps(1))
	}
	verifier, err := verify.NewVerifier(trusted, options...)
	return verifier, verify.WithCertificateIdentity(identity), err
}

// keyVerifier asks for no transparency log, since a key does not expire.
func keyVerifier(pem string) (*verify.Verifier, verify.PolicyOption, error) {
	key, err := cryptoutils.UnmarshalPEMToPublicKey([]byte(pem))
	if err != nil {
		return nil, nil, errors.New("key must be a public key as PEM, such as the content of cosign.pub")
	}
	check, err := sigstore.LoadVerifier(key, crypto.SHA256)
	if err != nil {
		return nil, nil, err
	}
	verifier, err := verify.NewVerifier(root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
		return root.NewExpiringKey(check, time.Time{}, time.Time{}), nil
	}), verify.WithNoObserverTimestamps())
	return verifier, verify.WithKey(), err
}

// Verify returns a problem unless one of the attached manifests signs the subject as the Policy asks.
func (p *Policy) Verify(ctx context.Context, files map[string]string, from content.Fetcher, subject digest.Digest, attached []Attached) error {
	verifier, signer, err := p.verifier(files)
	if err != nil {
		return err
	}
	why := errors.New("it has no signature")
	for _, each := range attached {
		var manifest ocispec.Manifest
		if text, err := fetchSmall(ctx, from, each.Descriptor); err != nil {
			return err
		} else if json.Unmarshal(text, &manifest) != nil {
			continue
		}
		for _, layer := range manifest.Layers {
			if layer.MediaType != simpleSigningMediaType && !strings.HasPrefix(layer.MediaType, bundleMediaType) {
				continue
			}
			text, err := fetchSmall(ctx, from, layer)
			if err != nil {
				return err
			}
			if why = p.verifyLayer(verifier, signer, subject, layer, text); why == nil {
				return nil
			}
		}
	}
	return problem.New("%s is not signed as its source's verify asks: %v", subject, why)
}

// fetchSmall returns nothing for what is too large to be a signature.
func fetchSmall(ctx context.Context, from content.Fetcher, wanted ocispec.Descriptor) ([]byte, error) {
	if wanted.Size > maxSignature {
		return nil, nil
	}
	return content.FetchAll(ctx, from, wanted)
}

func (p *Policy) verifyLayer(verifier *verify.Verifier, signer verify.PolicyOption, subject digest.Digest, layer ocispec.Descriptor, text []byte) (err error) {
	signed, entity := subject, &bundle.Bundle{}
	if layer.MediaType == simpleSigningMediaType {
		signed = layer.Digest
		entity, err = fromSimpleSigning(subject, layer, text, p.Key != "")
	} else {
		err = entity.UnmarshalJSON(text)
	}
	if err != nil {
		return err
	}
	sum, _ := hex.DecodeString(signed.Encoded()) // A digest is hexadecimal.
	result, err := verifier.Verify(entity, verify.NewPolicy(verify.WithArtifactDigest(signed.Algorithm().String(), sum), signer))
	if err == nil && result.Statement != nil && result.Statement.GetPredicateType() != signPredicate {
		return errors.New("it has an attestation, which is no signature")
	}
	return err
}
