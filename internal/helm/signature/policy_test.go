package signature_test

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/memory"

	"slipway.dev/slipway/internal/helm/signature"
)

const identity, issuer = "release@example.com", "https://issuer.example.com"

func trustedRoot(t *testing.T, sigstore *ca.VirtualSigstore) map[string]string {
	logs := sigstore.RekorLogs()
	for id, log := range logs {
		log.ID, _ = hex.DecodeString(id)
	}
	trusted, err := root.NewTrustedRoot(root.TrustedRootMediaType01, sigstore.FulcioCertificateAuthorities(), nil, nil, logs)
	require.NoError(t, err)
	text, err := trusted.MarshalJSON()
	require.NoError(t, err)
	return map[string]string{"files/root.json": string(text)}
}

// signKeyless stores what cosign 2 would, with a certificate and a log entry from a Sigstore in this process.
func signKeyless(t *testing.T, sigstore *ca.VirtualSigstore, store *memory.Store, subject digest.Digest) []signature.Attached {
	payload := fmt.Appendf(nil, `{"critical": {"image": {"docker-manifest-digest": %q}}}`, subject)
	certificate, key, err := sigstore.GenerateLeafCert(identity, issuer)
	require.NoError(t, err)
	pem, err := cryptoutils.MarshalCertificateToPEM(certificate)
	require.NoError(t, err)
	sum := sha256.Sum256(payload)
	signed, err := key.(crypto.Signer).Sign(rand.Reader, sum[:], crypto.SHA256)
	require.NoError(t, err)
	encode := base64.StdEncoding.EncodeToString
	body := fmt.Appendf(nil, `{"apiVersion":"0.0.1","kind":"hashedrekord","spec":{"data":{"hash":{"algorithm":"sha256","value":"%x"}},`+
		`"signature":{"content":%q,"publicKey":{"content":%q}}}}`, sum, encode(signed), encode(pem))
	logID, err := sigstore.RekorLogID()
	require.NoError(t, err)
	entry := tlog.RekorPayload{Body: encode(body), IntegratedTime: time.Now().Unix(), LogIndex: 1, LogID: logID}
	promise, err := sigstore.RekorSignPayload(entry)
	require.NoError(t, err)
	logged, err := json.Marshal(map[string]any{"SignedEntryTimestamp": promise, "Payload": entry})
	require.NoError(t, err)

	layer, err := oras.PushBytes(t.Context(), store, "application/vnd.dev.cosign.simplesigning.v1+json", payload)
	require.NoError(t, err)
	layer.Annotations = map[string]string{
		"dev.cosignproject.cosign/signature": encode(signed), "dev.sigstore.cosign/certificate": string(pem), "dev.sigstore.cosign/bundle": string(logged),
	}
	manifest, err := oras.PackManifest(t.Context(), store, oras.PackManifestVersion1_1, "application/x.test", oras.PackManifestOptions{Layers: []ocispec.Descriptor{layer}})
	require.NoError(t, err)
	return []signature.Attached{{Descriptor: manifest}}
}

func TestAnIdentityIsVerifiedOffline(t *testing.T) {
	sigstore, err := ca.NewVirtualSigstore()
	require.NoError(t, err)
	other, err := ca.NewVirtualSigstore()
	require.NoError(t, err)
	store, subject, files := memory.New(), digest.FromString("chart"), trustedRoot(t, sigstore)
	attached := signKeyless(t, sigstore, store, subject)
	policy := func(exact, pattern, issuer string) *signature.Policy {
		return &signature.Policy{Identity: exact, IdentityPattern: pattern, Issuer: issuer, TrustedRoot: "files/root.json"}
	}
	require.NoError(t, policy(identity, "", issuer).Verify(t.Context(), files, store, subject, attached))
	require.NoError(t, policy("", `.*@example\.com`, issuer).Verify(t.Context(), files, store, subject, attached))
	for name, err := range map[string]error{
		"another identity":  policy("other@example.com", "", issuer).Verify(t.Context(), files, store, subject, attached),
		"a part of it":      policy("", "release@example", issuer).Verify(t.Context(), files, store, subject, attached),
		"another issuer":    policy(identity, "", "https://other.example.com").Verify(t.Context(), files, store, subject, attached),
		"another Sigstore":  policy(identity, "", issuer).Verify(t.Context(), trustedRoot(t, other), store, subject, attached),
		"another's subject": policy(identity, "", issuer).Verify(t.Context(), files, store, digest.FromString("other"), attached),
	} {
		assert.ErrorContains(t, err, "is not signed as", name)
	}
}

func TestAPolicyThatWouldAdmitAnyoneIsRefused(t *testing.T) {
	for _, policy := range []signature.Policy{{}, {Issuer: issuer, TrustedRoot: "a"}, {Identity: identity, TrustedRoot: "a"}, {Key: "a", Issuer: issuer}} {
		assert.ErrorContains(t, policy.Validate(nil), "give either key, or")
	}
	assert.ErrorContains(t, (&signature.Policy{Key: "cosign.pub"}).Validate(nil), "must be a public key as PEM")
	assert.ErrorContains(t, (&signature.Policy{Identity: identity, Issuer: issuer, TrustedRoot: "a"}).Validate(nil), "a is missing")
}
