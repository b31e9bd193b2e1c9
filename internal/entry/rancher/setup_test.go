package rancher

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

func validSetup() Setup {
	return Setup{
		URL:        "https://downloads.example.com/kontainer-engine-driver-slipway-linux-amd64?a=1&b=2",
		Checksum:   strings.Repeat("1", 64),
		Namespaces: []string{"on", "123"},
		Register:   []string{"ArgoCD"},
	}
}

func TestManifestsBindTheAccountInTheAllowedNamespacesOnly(t *testing.T) {
	text, err := validSetup().Manifests()
	require.NoError(t, err)
	objects, err := templates.Objects("manifests", text)
	require.NoError(t, err)

	var bindings []string
	var spec map[string]any
	for _, o := range objects {
		assert.NotEqual(t, "Namespace", o.GetKind(), "uninstalling the driver would delete the clusters in it")
		if role, ok, _ := unstructured.NestedString(o.Object, "roleRef", "name"); ok {
			bindings = append(bindings, o.GetNamespace()+"/"+role)
		}
		if o.GetKind() == "KontainerDriver" {
			spec, _, _ = unstructured.NestedMap(o.Object, "spec")
		}
	}
	assert.Equal(t, []string{
		"/slipway-rancher", "slipway-system/slipway-rancher",
		"on/slipway-rancher-clusters", "123/slipway-rancher-clusters", "argocd/slipway-rancher-register",
	}, bindings)
	assert.Equal(t, map[string]any{
		"active": true, "builtIn": false, "checksum": validSetup().Checksum,
		"url": validSetup().URL + "#sha256=" + validSetup().Checksum,
	}, spec, "a new build must change the URL")
	assert.Contains(t, text, `#     value: "on,123"`)
}

func TestASetupThatRancherWouldMisreadIsRefused(t *testing.T) {
	for want, breakSetup := range map[string]func(*Setup){
		"must start with https://": func(s *Setup) { s.URL = "dist/kontainer-engine-driver-slipway" },
		"must end in a name":       func(s *Setup) { s.URL = "https://example.com/slipway" },
		"names a driver after":     func(s *Setup) { s.URL = "https://example.com/kontainer-engine-driver-slipway2" },
		"64 hexadecimal digits":    func(s *Setup) { s.Checksum = "abcd" },
		"cattle-system cannot be":  func(s *Setup) { s.Namespaces = []string{"cattle-system"} },
		"at least one namespace":   func(s *Setup) { s.Namespaces = nil },
		"list each group in full":  func(s *Setup) { s.APIGroups = []string{"*"} },
	} {
		setup := validSetup()
		breakSetup(&setup)
		_, err := setup.Manifests()
		assert.ErrorContains(t, err, want)
		assert.True(t, problem.Is(err))
	}

	_, err := Checksum("setup.go")
	assert.ErrorContains(t, err, "is not a Linux program")
}
