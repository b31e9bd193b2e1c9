package platform

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
)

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
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode the private key of Secret %s/%s: %w", s.Namespace, s.Name, err)
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, fmt.Errorf("encode the public key of Secret %s/%s: %w", s.Namespace, s.Name, err)
	}
	return map[string][]byte{
		s.Key:       pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		s.PublicKey: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}),
	}, nil
}

// randomText gives capitals and digits, five bits to a character, which are safe in a URL and in a shell.
func randomText(length int) []byte {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	return []byte(text.String()[:length])
}
