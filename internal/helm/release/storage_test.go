package release

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	rcommon "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// lastSecret keeps what Helm's driver would send.
type lastSecret struct {
	corev1client.SecretInterface
	secret *corev1.Secret
}

func (l *lastSecret) Create(_ context.Context, s *corev1.Secret, _ metav1.CreateOptions) (*corev1.Secret, error) {
	l.secret = s
	return s, nil
}

func (l *lastSecret) Get(context.Context, string, metav1.GetOptions) (*corev1.Secret, error) {
	return l.secret, nil
}

func TestARevisionIsStoredAsHelmStoresIt(t *testing.T) {
	revision := &helmrelease.Release{
		Name: "app", Namespace: "shop", Version: 7, Manifest: "kind: ConfigMap", Config: map[string]any{"a": "b"},
		Info:   &helmrelease.Info{Status: rcommon.StatusDeployed},
		Chart:  &helmchart.Chart{Metadata: &helmchart.Metadata{Name: "app"}},
		Labels: map[string]string{OwnerLabel: "record", "createdAt": "1"},
	}
	kept := &lastSecret{}
	helm := driver.NewSecrets(kept)
	require.NoError(t, helm.Create("key", revision))
	theirs := kept.secret
	want, err := helm.Get("key")
	require.NoError(t, err)

	kept.secret, err = encodeRevision("key", revision, "createdAt")
	require.NoError(t, err)
	got, err := helm.Get("key")
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Equal(t, theirs.ObjectMeta, kept.secret.ObjectMeta)
	assert.Equal(t, theirs.Type, kept.secret.Type)
}
