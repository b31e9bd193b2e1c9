package release

import (
	"os"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/pkg/object"
)

// With another input label, a new Slipway would upgrade every release in a fleet.
func TestTheLabelsOnHelmsRevisionsStayAsTheyWere(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1.yaml")
	require.NoError(t, err)
	var stored []struct {
		Step   string
		Chart  chart.Ref
		Spec   helmv2.HelmReleaseSpec
		Labels map[string]string
	}
	require.NoError(t, yaml.UnmarshalStrict(text, &stored))
	require.NotEmpty(t, stored)
	for _, s := range stored {
		want := Release{Name: s.Step, Chart: s.Chart, Spec: s.Spec}
		assert.Equal(t, s.Labels, revisionLabels(target{Release: want, options: Options{Owner: object.Owner{ID: "record"}}}))
		reread := Release{Spec: helmv2.HelmReleaseSpec{Uninstall: parseUninstallLabel(s.Labels[uninstallLabel])}}
		assert.Equal(t, s.Labels[uninstallLabel], uninstallLabelValue(reread))
	}
}
