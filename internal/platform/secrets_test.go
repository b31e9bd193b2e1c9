package platform_test

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

func readingSecrets(values string) fixture.Files {
	return fixture.Files{"bundles/full.yaml": `
releases: [{name: app, chart: c, namespace: ns, values: {v: "` + values + `"}}]
secrets:
  - {name: password, namespace: ns, length: 20}
  - {name: signing, namespace: ns, type: ed25519}
`}
}

func TestLaterStepsReadGeneratedSecrets(t *testing.T) {
	stored, calls := map[string]map[string][]byte{}, 0
	in := platform.Input{Generated: func(_ context.Context, secret platform.Secret) (map[string][]byte, error) {
		data, err := secret.Generate()
		stored[secret.Name], calls = data, calls+1
		return data, err
	}}

	bundle := render(t, readingSecrets(`{{ secretValue "password" }}{{ secretValue "password" }}`), in)
	password := string(stored["password"]["value"])
	assert.Len(t, password, 20)
	assert.JSONEq(t, marshal(t, map[string]string{"v": password + password}), valuesOf(t, bundle, "app"))
	assert.True(t, step(t, bundle, "app").Release.Sensitive)
	assert.Equal(t, 1, calls)

	bundle = render(t, readingSecrets(`{{ publicKey "signing" }}`), in)
	assert.JSONEq(t, marshal(t, map[string]string{"v": string(stored["signing"]["public.pem"])}), valuesOf(t, bundle, "app"))
	assert.False(t, bundle.Sensitive)
}

func TestSecretsThatCannotBeRead(t *testing.T) {
	otherKeys := func(context.Context, platform.Secret) (map[string][]byte, error) {
		return map[string][]byte{"old": []byte("x")}, nil
	}
	for _, c := range []struct {
		call, want string
		in         platform.Input
	}{
		{`secretValue "pasword"`, `did you mean "password"?`, platform.Input{}},
		{`publicKey "password"`, "has no public key", platform.Input{}},
		{`secretValue "password"`, "must be enabled", platform.Input{Selection: v1.PlatformSelection{Disable: []string{"password"}}}},
		{`secretValue "password"`, `has the keys old but no "value"`, platform.Input{Generated: otherKeys}},
	} {
		_, err := load(t, readingSecrets("{{ "+c.call+" }}")).Render(t.Context(), c.in)
		requireProblem(t, err, c.want)
		assert.ErrorContains(t, err, "bundles/full.yaml:2")
	}
}

func TestGeneratedKeysArePairs(t *testing.T) {
	for _, kind := range []platform.SecretType{platform.SecretRSA, platform.SecretEd25519} {
		data, err := platform.Secret{Type: kind, Key: "private", PublicKey: "public", Size: 2048}.Generate()
		require.NoError(t, err)
		privateBlock, _ := pem.Decode(data["private"])
		private, err := x509.ParsePKCS8PrivateKey(privateBlock.Bytes)
		require.NoError(t, err)
		publicBlock, _ := pem.Decode(data["public"])
		public, err := x509.ParsePKIXPublicKey(publicBlock.Bytes)
		require.NoError(t, err)
		assert.Equal(t, private.(crypto.Signer).Public(), public)
	}
}
