package platform

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/kube/secretdiff"
)

// withStandIns renders a bundle again, with stand-ins for the secrets that it read. Whatever differs, in the result or in
// the error, derives from a secret.
func (p *Platform) withStandIns(ctx context.Context, in Input, bundle *Bundle, failure error) (*Bundle, error) {
	standIns := map[secretdiff.Style]*Bundle{}
	var failures []error
	for _, style := range secretdiff.Styles() {
		other, _, err := p.render(ctx, in.withStandIns(style), renderOptions{valuesAt: selectionAt.field("values"), standIns: true})
		if err == nil {
			standIns[style] = other
		}
		failures = append(failures, err)
	}
	if failure != nil {
		return nil, redact.WithholdDiffering(failure, p.Words(in), errors.Join(failures...))
	}
	bundle.StandIns = standIns
	for _, other := range standIns {
		bundle.Warnings = slices.DeleteFunc(bundle.Warnings, func(warning string) bool { return !slices.Contains(other.Warnings, warning) })
	}
	return bundle, nil
}

// generatingOnce caches in.Generated, so that every template and every render of a bundle gets the same generated secrets.
func (in Input) generatingOnce() Input {
	generate, known := in.Generated, map[Secret]map[string][]byte{}
	if generate == nil {
		return in
	}
	in.Generated = func(ctx context.Context, secret Secret) (data map[string][]byte, err error) {
		if known[secret] == nil {
			known[secret], err = generate(ctx, secret)
		}
		return known[secret], err
	}
	return in
}

func (in Input) withStandIns(style secretdiff.Style) Input {
	out := in
	out.SecretValues = style.Values(in.SecretValues)
	if in.Lookup != nil {
		out.Lookup = func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
			answer, err := in.Lookup(ctx, apiVersion, kind, namespace, name)
			if apiVersion == "v1" && kind == "Secret" {
				answer = runtime.DeepCopyJSON(answer)
				style.Lookup(answer)
			}
			return answer, err
		}
	}
	if in.Generated != nil {
		out.Generated = func(ctx context.Context, secret Secret) (map[string][]byte, error) {
			data, err := in.Generated(ctx, secret)
			data = maps.Clone(data)
			if private, found := data[secret.Key]; found {
				data[secret.Key] = []byte(style.Text(secret.Name, string(private)))
			}
			return data, err
		}
	}
	return out
}

// Words returns the words of the platform's files and of a render's public input, which an error may show.
func (p *Platform) Words(in Input) *redact.Words {
	return redact.NewWords().With(func() []string {
		public, _ := json.Marshal([]any{in.Selection, in.SharedValues, in.Cluster, p.Lock}) // They came from JSON.
		return slices.Concat(slices.Collect(maps.Keys(p.Files)), slices.Collect(maps.Values(p.Files)), []string{string(public)})
	})
}

// DependsOnSecret reports whether a part of the bundle would be different with other secrets.
func (b *Bundle) DependsOnSecret(part func(*Bundle) any) bool {
	if !b.Sensitive {
		return false
	}
	for _, other := range b.StandIns {
		if !reflect.DeepEqual(part(b), part(other)) {
			return true
		}
	}
	return len(b.StandIns) == 0
}

// Generate makes new data for the Secret. Private keys are PKCS #8 and public keys PKIX, both as PEM.
func (s Secret) Generate() (map[string][]byte, error) {
	var key crypto.Signer
	var err error
	switch s.Type {
	case SecretRandom:
		return map[string][]byte{s.Key: randomText(s.Size)}, nil
	case SecretRSA:
		key, err = rsa.GenerateKey(rand.Reader, s.Size)
	case SecretEd25519:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	default:
		err = fmt.Errorf("unknown type %q", s.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("generate Secret %s/%s: %w", s.Namespace, s.Name, err)
	}
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	public, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	if err := errors.Join(privateErr, publicErr); err != nil {
		return nil, fmt.Errorf("encode the keys of Secret %s/%s: %w", s.Namespace, s.Name, err)
	}
	return map[string][]byte{
		s.Key:       pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		s.PublicKey: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}),
	}, nil
}

// randomText returns capital letters and digits, which are safe in a URL and in a shell. Each has five bits of entropy.
func randomText(length int) []byte {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	return []byte(text.String()[:length])
}
