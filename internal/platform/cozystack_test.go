package platform_test

import (
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// lookedUp gives each of the bundles' lookups, and their use of .Capabilities, something to find.
const lookedUp = `
{apiVersion: v1, kind: Namespace, metadata: {name: cozy-system}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: cozy-public}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: cozystack-branding, namespace: cozy-system}, data: {branding: Example, logo: "url(logo.png)"}}
---
apiVersion: v1
kind: Node
metadata: {name: first, labels: {node-role.kubernetes.io/control-plane: ""}}
status: {addresses: [{type: InternalIP, address: 192.0.2.10}]}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: apps, namespace: cozy-public}
status: {artifact: {revision: "sha256:0123"}}
`

const repositoryCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: helmrepositories.source.toolkit.fluxcd.io}
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names: {kind: HelmRepository, plural: helmrepositories}
  versions:
    - {name: v1, served: true, storage: true, schema: &any {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
    - {name: v1beta2, served: true, storage: false, schema: *any}
`

// installation is what both Cozystack and Slipway make of a bundle.
type installation struct {
	Order      []string
	Releases   map[string]installed
	Privileged map[string]bool
}

type installed struct {
	Namespace, ReleaseName, Chart string
	ValuesFiles, DependsOn        []string
	Values                        map[string]any
}

func TestCozystackBundlesGiveWhatHelmGives(t *testing.T) {
	harness.Corpus(t)
	cluster := harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	client, err := object.NewClient(cluster.Config)
	require.NoError(t, err)
	defer client.Close()
	crds := t.TempDir()
	fixture.Write(t, crds, fixture.Files{"crd.yaml": repositoryCRD})
	harness.InstallCRDs(t, cluster.Config, crds)
	objects, err := templates.Objects("lookedUp", lookedUp)
	require.NoError(t, err)
	applyAll(t, client, objects)
	served, err := action.GetVersionSet(client.Discovery())
	require.NoError(t, err)

	for _, era := range []string{"earliest", "newest"} {
		files := fixture.Cozystack(t, era)
		for _, name := range loadWhole(t, files).Bundles() {
			for _, scenario := range []string{"defaults", "changed"} {
				t.Run(era+"/"+name+"/"+scenario, func(t *testing.T) {
					selection := cozySelection(t, name, files["bundles/"+name+".yaml"], scenario == "changed")
					got := slipwayGives(t, client, served, files, selection)
					want := helmGives(t, client, served, era, files)
					if era == "earliest" {
						// Its installer makes cozy-system, and its chart also makes the namespace of a disabled release.
						want.Privileged["cozy-system"] = true
						if scenario == "changed" {
							delete(want.Privileged, "cozy-postgres-operator")
						}
					}
					if name == "full-distro" {
						// Its dependency on a release that it lacks would block this one for ever.
						lacking := want.Releases["telepresence"]
						require.Equal(t, []string{"/kubeovn"}, lacking.DependsOn)
						lacking.DependsOn = nil
						want.Releases["telepresence"] = lacking
					}
					if _, hashed := got.Releases["keycloak-configure"].Values["cozystack"]; hashed {
						// This release sums the whole ConfigMap, resourceVersion and all, which lookup leaves out of a setup object.
						withoutSetup := maps.Clone(files)
						withoutSetup["platform.yaml"] = regexp.MustCompile(`(?m)^setup: \|\n(  .*\n)+`).ReplaceAllString(files["platform.yaml"], "")
						got.Releases["keycloak-configure"] = slipwayGives(t, client, served, withoutSetup, selection).Releases["keycloak-configure"]
					}
					require.Contains(t, want.Order, "cert-manager")
					assert.Equal(t, want, got)
				})
			}
		}
	}
}

func TestLintNamesTheReleaseThatCozystackLacks(t *testing.T) {
	const lacks = `bundles/full-distro.yaml:96: releases[14].dependsOn[0]: "telepresence" depends on "kubeovn", which the bundle lacks`
	files := fixture.Cozystack(t, "earliest")
	warnings, err := loadWhole(t, files).Lint(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{lacks + "; platform.yaml ignores that"}, warnings)

	files["platform.yaml"], _, _ = strings.Cut(files["platform.yaml"], "ignoreDependencies:")
	_, err = loadWhole(t, files).Lint(t.Context())
	requireProblem(t, err, lacks)

	warnings, err = loadWhole(t, fixture.Cozystack(t, "newest")).Lint(t.Context())
	require.NoError(t, err)
	assert.Empty(t, warnings)
}

func loadWhole(t *testing.T, files fixture.Files) *platform.Platform {
	t.Helper()
	dir := t.TempDir()
	fixture.Write(t, dir, files)
	p, err := platform.Load(dir)
	require.NoError(t, err)
	return p
}

func applyAll(t *testing.T, client *object.Client, objects []*unstructured.Unstructured) {
	t.Helper()
	for _, o := range objects {
		_, err := client.Apply(t.Context(), o, object.Owner{ID: "test"})
		require.NoError(t, err)
	}
}

// cozySelection says each change twice: in the record for Slipway, and in the ConfigMap for Cozystack's templates.
func cozySelection(t *testing.T, name, text string, changed bool) v1.PlatformSelection {
	selection, config := v1.PlatformSelection{Bundle: name}, map[string]string{"root-host": "example.com"}
	if changed {
		for _, release := range strings.Split(text, "\n- name: ")[1:] {
			if strings.Contains(release, "optional: true") && !strings.HasPrefix(release, "postgres-operator\n") {
				selection.Enable = append(selection.Enable, strings.Fields(release)[0])
			}
		}
		selection.Disable = []string{"postgres-operator"}
		selection.Overrides = map[string]v1.Override{"cert-manager": {Values: raw(`{"replicas":2}`)}}
		maps.Copy(config, map[string]string{
			"bundle-enable": strings.Join(selection.Enable, ","), "bundle-disable": "postgres-operator", "values-cert-manager": "replicas: 2",
			"oidc-enabled": "true", "telemetry-enabled": "false", "cpu-allocation-ratio": "10", "cluster-domain": "cluster.example",
		})
	}
	selection.Values = raw(marshal(t, map[string]any{"config": config}))
	return selection
}

// slipwayGives renders a bundle, and then stores its setup objects.
func slipwayGives(t *testing.T, client *object.Client, served []string, files fixture.Files, selection v1.PlatformSelection) installation {
	bundle, err := loadWhole(t, files).RenderUnlocked(t.Context(), platform.Input{
		Selection:   selection,
		Cluster:     platform.Cluster{APIEndpoint: "https://192.0.2.1:6443"},
		APIVersions: func(context.Context) ([]string, error) { return served, nil },
		Lookup: func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
			if name == "" {
				listed, err := client.List(ctx, schema.FromAPIVersionAndKind(apiVersion, kind), namespace, "")
				items := []any{}
				for _, item := range listed {
					items = append(items, item.Object)
				}
				return map[string]any{"items": items}, err
			}
			found, err := client.Get(ctx, object.Ref{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name})
			if object.IsAbsent(err) {
				return map[string]any{}, nil
			}
			require.NoError(t, err)
			return found.Object, nil
		},
	})
	require.NoError(t, err)

	got := installation{Releases: map[string]installed{}, Privileged: map[string]bool{}}
	for _, namespace := range bundle.Namespaces {
		got.Privileged[namespace.Name] = namespace.Privileged
	}
	for _, s := range bundle.Steps {
		if s.Name == platform.SetupStep {
			applyAll(t, client, s.Objects.Manifests)
			continue
		}
		got.add(t, s.Name, s.Release.Spec.TargetNamespace, s.Release.Chart.Name, s.Release.Chart.ValuesFiles, s.Release.Spec, nil)
		var inFlux []string
		for _, dependency := range s.Release.Spec.DependsOn {
			inFlux = append(inFlux, dependency.Name)
		}
		assert.ElementsMatch(t, inFlux, slices.DeleteFunc(s.DependsOn, func(name string) bool { return name == platform.SetupStep }))
	}
	return got
}

func (i *installation) add(t *testing.T, name, namespace, chart string, valuesFiles []string, spec helmv2.HelmReleaseSpec, fromSecret map[string]any) {
	release := installed{Namespace: namespace, ReleaseName: spec.ReleaseName, Chart: chart, ValuesFiles: valuesFiles, Values: map[string]any{}}
	maps.Copy(release.Values, fromSecret)
	if spec.Values != nil {
		require.NoError(t, json.Unmarshal(spec.Values.Raw, &release.Values))
	}
	for _, dependency := range spec.DependsOn {
		release.DependsOn = append(release.DependsOn, dependency.Namespace+"/"+dependency.Name)
	}
	i.Order, i.Releases[name] = append(i.Order, name), release
}

// helmGives renders Cozystack's own chart with Helm's engine against the API server, as `helm template --dry-run=server`
// does. A release's values include those of the Secret that it names.
func helmGives(t *testing.T, client *object.Client, served []string, era string, files fixture.Files) installation {
	c := &helmchart.Chart{Metadata: &helmchart.Metadata{APIVersion: "v2", Name: "platform", Version: "0.0.0"}}
	for _, name := range []string{"_helpers.tpl", "namespaces.yaml", "helmreleases.yaml"} {
		text := fixture.Read(t, harness.Corpus(t), "bundles", "cozystack", era, "consumer", name)
		c.Templates = append(c.Templates, &common.File{Name: "templates/" + name, Data: []byte(text)})
	}
	for name, text := range files {
		c.Files = append(c.Files, &common.File{Name: filepath.ToSlash(name), Data: []byte(text)})
	}
	values, err := util.ToRenderValues(c, nil, common.ReleaseOptions{Name: "platform"}, &common.Capabilities{APIVersions: served})
	require.NoError(t, err)
	rendered, err := engine.RenderWithClient(c, values, client.Config())
	require.NoError(t, err)
	objects, err := templates.Objects("helm", rendered["platform/templates/namespaces.yaml"]+"\n---\n"+rendered["platform/templates/helmreleases.yaml"])
	require.NoError(t, err)

	want := installation{Releases: map[string]installed{}, Privileged: map[string]bool{}}
	secrets := map[string]map[string]any{}
	for _, o := range objects {
		switch o.GetKind() {
		case "Namespace":
			want.Privileged[o.GetName()] = o.GetLabels()["pod-security.kubernetes.io/enforce"] == "privileged"
		case "Secret":
			text, _, _ := unstructured.NestedString(o.Object, "stringData", "values.yaml")
			var held map[string]any
			require.NoError(t, yaml.Unmarshal([]byte(text), &held))
			secrets[o.GetNamespace()] = held
		default:
			var release helmv2.HelmRelease
			require.NoError(t, json.Unmarshal([]byte(marshal(t, o)), &release))
			chart := release.Spec.Chart.Spec
			want.add(t, release.Name, release.Namespace, chart.Chart, chart.ValuesFiles, release.Spec, secrets[release.Namespace])
		}
	}
	return want
}
