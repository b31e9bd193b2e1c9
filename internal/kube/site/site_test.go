package site_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/site"
)

func TestAnImageKeepsItsTagAndDigestAndIsRedirectedOnce(t *testing.T) {
	s, digest := &v1.Site{Mirror: "site.example:5000/m"}, "@sha256:"+strings.Repeat("a", 64)
	for image, want := range map[string]string{
		"nginx":                        "site.example:5000/m/docker.io/library/nginx",
		"grafana/loki:3.0":             "site.example:5000/m/docker.io/grafana/loki:3.0",
		"ghcr.io/a/b:V1" + digest:      "site.example:5000/m/ghcr.io/a/b:V1" + digest,
		"10.0.0.1:5000/a" + digest:     "site.example:5000/m/10.0.0.1_5000/a" + digest,
		"site.example:5000/more/app:1": "site.example:5000/m/site.example_5000/more/app:1",
		"$(NOT_AN_IMAGE)":              "$(NOT_AN_IMAGE)",
	} {
		assert.Equal(t, want, site.Image(s, image))
		assert.Equal(t, want, site.Image(s, want))
		assert.Equal(t, image, site.Image(nil, image))
	}
	assert.Equal(t, "m.example/charts.example/me/helm-charts", site.Repository("m.example", "charts.example/~Me/helm%charts"))
}

func TestASiteThatCannotWorkIsRefused(t *testing.T) {
	for want, s := range map[string]v1.Site{"a dot or a port": {Mirror: "registry/m"}, "no PEM": {CA: "ca.crt"}, "private key": {CA: "BEGIN PRIVATE KEY"}} {
		assert.ErrorContains(t, site.Validate(&s), want)
	}
}

func TestIstiosPlaceholderIsNoImage(t *testing.T) {
	pod := &unstructured.Unstructured{Object: map[string]any{"containers": []any{map[string]any{"image": "auto"}, map[string]any{"image": "nginx"}}}}
	assert.Equal(t, []string{"nginx"}, site.Images(pod))
}
