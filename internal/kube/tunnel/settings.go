package tunnel

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// GatewayName names the ConfigMap with the Settings, and the Secret with the certificate authority, in Slipway's namespace.
const GatewayName = "slipway-gateway"

// peerName is the name in a Gateway's certificate that other Gateways check.
const peerName = "gateway.slipway.internal"

// Settings are what an agent must know of the Gateways. They hold no secret.
type Settings struct {
	// URL is https://host or https://host:port.
	URL string
	// CA holds the PEM certificates that vouch for URL. It is empty if the system's do.
	CA string
	// Image is the one that new agents run.
	Image string
}

var settingsRef = object.NewRef(gvr.ConfigMap, v1.SystemNamespace, GatewayName)

func (s Settings) store(ctx context.Context, admin *object.Client) error {
	stored := &corev1.ConfigMap{ObjectMeta: gatewayMetadata(), Data: map[string]string{"url": s.URL, "ca.crt": s.CA, "image": s.Image}}
	stored.SetGroupVersionKind(gvr.ConfigMap)
	manifest, err := object.From(stored)
	if err == nil {
		_, err = admin.Apply(ctx, manifest, object.Owner{ID: GatewayName})
	}
	return err
}

func readSettings(ctx context.Context, admin *object.Client) (Settings, error) {
	var stored corev1.ConfigMap
	err := admin.GetInto(ctx, settingsRef, &stored)
	if object.IsAbsent(err) {
		err = problem.New("no operator serves a gateway for agents to dial; an administrator can set the chart's gateway.url")
	}
	return Settings{URL: stored.Data["url"], CA: stored.Data["ca.crt"], Image: stored.Data["image"]}, err
}

func gatewayMetadata() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v1.SystemNamespace, Name: GatewayName, Labels: map[string]string{moveLabel: ""}}
}

// moveLabel makes "clusterctl move" take an object along.
const moveLabel = "clusterctl.cluster.x-k8s.io/move"

// authorityLifetime outlasts any site, because an agent that no longer trusts the Gateway cannot be told of another authority.
const authorityLifetime = 50 * 365 * 24 * time.Hour

// loadAuthority returns the certificate authority that all Gateways share. The first one to start makes it.
func loadAuthority(ctx context.Context, admin *object.Client) (authority tls.Certificate, pem []byte, _ error) {
	var stored corev1.Secret
	ref := object.NewRef(gvr.Secret, v1.SystemNamespace, GatewayName)
	err := admin.GetInto(ctx, ref, &stored)
	if object.IsAbsent(err) {
		if err = createAuthority(ctx, admin); err == nil || apierrors.IsAlreadyExists(err) {
			err = admin.GetInto(ctx, ref, &stored)
		}
	}
	if err != nil {
		return authority, nil, err
	}
	if authority, err = tls.X509KeyPair(stored.Data[corev1.TLSCertKey], stored.Data[corev1.TLSPrivateKeyKey]); err != nil {
		err = problem.New("%s is damaged (%v); restore it from a backup", ref, err)
	}
	return authority, stored.Data[corev1.TLSCertKey], err
}

func createAuthority(ctx context.Context, admin *object.Client) error {
	template := &x509.Certificate{
		NotBefore: time.Unix(0, 0), NotAfter: time.Now().Add(authorityLifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	template.Subject.CommonName = GatewayName
	made, err := issue(template, nil)
	if err != nil {
		return err
	}
	certificate, certErr := cert.EncodeCertificates(made.Leaf)
	key, keyErr := keyutil.MarshalPrivateKeyToPEM(made.PrivateKey)
	secret := &corev1.Secret{
		ObjectMeta: gatewayMetadata(), Type: corev1.SecretTypeTLS, Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
	}
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	return createSecret(ctx, admin, secret)
}

func createSecret(ctx context.Context, admin *object.Client, secret *corev1.Secret) error {
	secret.SetGroupVersionKind(gvr.Secret)
	manifest, err := object.From(secret)
	if err != nil {
		return err
	}
	return admin.Do(ctx, object.RefOf(manifest), func(ctx context.Context, secrets dynamic.ResourceInterface) error {
		_, err := secrets.Create(ctx, manifest, metav1.CreateOptions{FieldManager: object.FieldManager})
		return err
	})
}

// servingCertificate returns a certificate for this process alone. It is valid from 1970, since a machine at the edge may boot
// with no idea of the time.
func servingCertificate(authority tls.Certificate, host string) (tls.Certificate, error) {
	template := &x509.Certificate{
		NotBefore: authority.Leaf.NotBefore, NotAfter: authority.Leaf.NotAfter, DNSNames: []string{peerName},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = append(template.DNSNames, host)
	}
	return issue(template, &authority)
}

// issue makes a key and its certificate, which signs itself if there is no authority.
func issue(template *x509.Certificate, authority *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("making the gateway's certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(signed)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key, Leaf: leaf}, err
}
