package stored_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/admin/registration"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/job"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// assertGolden compares lines with the file of that name, in whichever release's folder it lies.
func assertGolden(t *testing.T, name string, lines []string, harm string) {
	t.Helper()
	got := strings.Join(slices.Sorted(slices.Values(lines)), "\n") + "\n"
	files, err := filepath.Glob("testdata/*/" + name + ".golden")
	require.NoError(t, err)
	if len(files) != 1 {
		t.Errorf("save these lines as %s.golden, in the coming release's folder under testdata/:\n%s", name, got)
		return
	}
	want, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Equal(t, string(want), got, "%s: %s. Undo the change; do not edit the file.", files[0], harm)
}

func digest(t *testing.T, value any) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(asJSON(t, value))))
}

// machineLines has each object's name, which for a machine template ends in its content hash, and a digest of its spec:
// a change to a control plane's or a MachineDeployment's spec replaces machines too.
func machineLines(t *testing.T, record *v1.WorkloadCluster, template *v1.ClusterTemplate) (lines []string) {
	objects, _, err := driver.Render(t.Context(), record, driver.Sources{Template: template})
	require.NoError(t, err)
	for _, o := range objects {
		lines = append(lines, fmt.Sprint(object.RefOf(o), " ", digest(t, o.Object["spec"])))
	}
	return lines
}

func TestStoredTemplatesMakeTheSameMachines(t *testing.T) {
	records := typed[v1.WorkloadCluster](t)
	for _, template := range typed[v1.ClusterTemplate](t) {
		i := slices.IndexFunc(records, func(r *v1.WorkloadCluster) bool {
			target := r.Spec.Target().Template
			return target != nil && *target == template.Spec.VersionedRef
		})
		require.NotEqual(t, -1, i, "no stored record runs %s", template.Name)
		assertGolden(t, template.Name, machineLines(t, records[i].Effective(), template), "this would replace the machines of every cluster")
	}
}

func TestBuiltInTemplatesChangeOnlyWithTheirVersion(t *testing.T) {
	builtin, err := catalog.Builtin(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, builtin)
	for _, template := range builtin {
		record := typed[v1.WorkloadCluster](t)[0].Effective()
		spec := &record.Spec
		spec.Template, spec.VariablesFrom, spec.ControlPlane.Variables, spec.Variables = &template.Spec.VersionedRef, nil, nil, map[string]string{}
		for i := range spec.NodePools {
			spec.NodePools[i].From, spec.NodePools[i].Variables = "", nil
		}
		for _, variable := range template.Spec.Variables {
			if variable.Required {
				spec.Variables[variable.Name] = "given"
			}
		}
		lines := append(machineLines(t, record, template), "published as "+digest(t, template.Spec))
		assertGolden(t, template.Name, lines, `"slipway init" would refuse other content under a published version, and other objects would replace machines`)
	}
}

func TestAPublishedPlatformMakesTheSameSteps(t *testing.T) {
	record := typed[v1.WorkloadCluster](t)[0].Effective()
	for _, published := range typed[v1.Platform](t) {
		opened, err := platform.Open(published)
		require.NoError(t, err)
		selection := v1.PlatformSelection{VersionedRef: opened.Ref()}
		if selected := *record.Spec.Platform; selected.Name == selection.Name {
			selected.VersionedRef = selection.VersionedRef
			selection = selected
		}
		bundle, err := opened.Render(t.Context(), platform.Input{Selection: selection, Cluster: platform.Cluster{
			Name: record.Name, Namespace: record.Namespace, Labels: record.Labels,
			KubernetesVersion: record.Spec.KubernetesVersion, PodCIDRs: []string{"10.244.0.0/16"},
		}})
		require.NoError(t, err)
		flux, err := opened.FluxManifests()
		require.NoError(t, err)

		lines := []string{fmt.Sprintf("flux %d objects %s", len(flux), digest(t, flux))}
		for _, step := range bundle.Steps {
			lines = append(lines, fmt.Sprintf("%s %s after %v: %s", step.Kind(), step.Name, step.DependsOn, content(t, step)))
		}
		for _, m := range bundle.Migrations {
			lines = append(lines, fmt.Sprintf("migration %d %s up %s down %s", m.Number, m.Checksum, digest(t, m.Up), digest(t, m.Down)))
		}
		assertGolden(t, "platform-"+published.Name, lines, "this would upgrade releases, run Jobs again or refuse migrations on every cluster")
	}
}

func content(t *testing.T, step platform.Step) string {
	switch {
	case step.Release != nil:
		chart := step.Release.Chart
		return fmt.Sprintf("%s %s digest=%s %s", chart.Name, chart.Version, chart.Digest, asJSON(t, step.Release.Spec))
	case step.Job != nil:
		j, err := job.New(step.Job, "")
		require.NoError(t, err)
		return j.Digest
	case step.Objects != nil:
		return digest(t, step.Objects.Manifests)
	case step.Secret != nil:
		return fmt.Sprintf("%s %s/%s key %s", step.Secret.Type, step.Secret.Namespace, step.Secret.Name, step.Secret.Key)
	default:
		return asJSON(t, step.Wait.Target)
	}
}

func TestMarksAndNamesStayTheSame(t *testing.T) {
	admin := adminClient(t)
	manifest, err := object.From(&corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "stored-mark"},
		Data:       map[string]string{"a": "b"},
	})
	require.NoError(t, err)
	owner := object.Owner{ID: "bcdfghjklmnpqrst"}
	change, err := admin.Apply(t.Context(), manifest, owner)
	require.NoError(t, err)
	_, err = admin.Delete(t.Context(), change.Ref, owner)
	require.NoError(t, err)

	var lines []string
	for key, value := range change.Object.GetAnnotations() {
		lines = append(lines, "annotation "+key+" "+value)
	}
	registrar := registration.Registrar{Admin: admin, Record: typed[v1.WorkloadCluster](t)[0]}
	for _, system := range []v1.Registration{v1.RegisterClusterProfile, v1.RegisterArgoCD, v1.RegisterVerrazzano} {
		entry, err := registrar.Entry(t.Context(), system)
		if !errors.Is(err, registration.ErrNotInstalled) {
			require.NoError(t, err)
		}
		lines = append(lines, fmt.Sprint(system, " ", entry.Object))
	}
	assertGolden(t, "marks", lines, "this would disown objects, refuse shared ones or register every cluster anew")
}
