package standin

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"slipway.dev/slipway/internal/helm/chart"
)

const fetchTimeout = time.Minute

// getSource reads a HelmRepository or a HelmChart. If that is being deleted, it removes Flux's finalizer and returns false.
func (s *standIn) getSource(ctx context.Context, req ctrl.Request, source client.Object) (live bool, err error) {
	if err := s.Get(ctx, req.NamespacedName, source); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if source.GetDeletionTimestamp().IsZero() {
		return true, nil
	}
	if controllerutil.RemoveFinalizer(source, sourcev1.SourceFinalizer) {
		err = s.Update(ctx, source)
	}
	return false, client.IgnoreNotFound(err)
}

func (s *standIn) reconcileHelmRepository(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	repository := &sourcev1.HelmRepository{}
	live, err := s.getSource(ctx, req, repository)
	// Flux does not reconcile a HelmRepository of type oci, so that has no status.
	if !live || repository.Spec.Suspend || repository.Spec.Type == sourcev1.HelmRepositoryTypeOCI {
		return ctrl.Result{}, err
	}
	before, status := repository.DeepCopy(), &repository.Status
	status.LastHandledReconcileAt = requestedAt(repository)
	digest, err := s.fetchIndex(ctx, repository)
	if err != nil {
		markFetchFailed(repository, fluxmeta.FailedReason, "failed to fetch Helm repository index: "+err.Error())
		return ctrl.Result{}, errors.Join(err, s.Status().Patch(ctx, repository, client.MergeFrom(before)))
	}
	status.ObservedGeneration = repository.Generation
	status.Artifact = artifact(status.Artifact, "index.yaml", digest, digest)
	markFetched(repository, fluxmeta.SucceededReason, "stored artifact: revision '"+digest+"'")
	return ctrl.Result{RequeueAfter: repository.GetRequeueAfter()}, s.Status().Patch(ctx, repository, client.MergeFrom(before))
}

// fetchIndex returns the digest of an HTTP repository's index.
func (s *standIn) fetchIndex(ctx context.Context, repository *sourcev1.HelmRepository) (string, error) {
	source, err := s.source(ctx, repository)
	if err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(source.URL, "/")+"/index.yaml", nil)
	if err != nil {
		return "", err
	}
	if source.Username != "" {
		req.SetBasicAuth(source.Username, source.Password)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return "", err
	}
	roots.AppendCertsFromPEM([]byte(source.CA))
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	resp, err := (&http.Client{Transport: transport, Timeout: fetchTimeout}).Do(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", req.URL.Redacted(), resp.Status)
	}
	sum := sha256.New()
	_, err = io.Copy(sum, resp.Body)
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), err
}

func (s *standIn) source(ctx context.Context, repository *sourcev1.HelmRepository) (chart.Source, error) {
	spec := repository.Spec
	// The digest of Flux's artifact is that of the archive, in a registry too.
	source := chart.Source{Name: repository.Name, URL: spec.URL, PlainHTTP: spec.Insecure, Repacked: spec.Type == sourcev1.HelmRepositoryTypeOCI}
	if source.IsOCI() != (spec.Type == sourcev1.HelmRepositoryTypeOCI) {
		return source, fmt.Errorf("the URL %s does not go with the type %q", spec.URL, spec.Type)
	}
	read := func(ref *fluxmeta.LocalObjectReference) (map[string][]byte, error) {
		if ref == nil {
			return nil, nil
		}
		secret := &corev1.Secret{}
		err := s.Get(ctx, client.ObjectKey{Namespace: repository.Namespace, Name: ref.Name}, secret)
		return secret.Data, err
	}
	login, err := read(spec.SecretRef)
	if err != nil {
		return source, err
	}
	certificates, err := read(spec.CertSecretRef)
	source.Username, source.Password, source.CA = string(login["username"]), string(login["password"]), string(certificates["ca.crt"])
	source.Cert, source.Key = string(certificates["tls.crt"]), string(certificates["tls.key"])
	return source, err
}

// artifact returns the status.artifact that source-controller would write. Nothing is served at its URL.
func artifact(old *fluxmeta.Artifact, path, revision, digest string) *fluxmeta.Artifact {
	if old != nil && old.Revision == revision && old.Digest == digest {
		return old
	}
	return &fluxmeta.Artifact{
		Path: path, URL: "http://stand-in.invalid/" + path, Revision: revision, Digest: digest, LastUpdateTime: metav1.Now(),
	}
}
