package flux

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// deliveryLabel is on every object that this file builds, so that Prune can list them.
	deliveryLabel = "slipway.dev/delivery"
	// revisionAnnotation holds Options.Revision on a HelmRepository, so that a new platform version updates it.
	revisionAnnotation = "slipway.dev/platform"

	// sourceInterval can be long, because chart versions are exact and Apply requests a fetch when it needs one.
	sourceInterval = time.Hour
)

// Objects returns what Apply would write for a release, without a cluster or a registry. So valuesFiles are not merged
// into the values, and the hashes in the names do not include the owner.
func Objects(r release.Release) ([]*unstructured.Unstructured, error) {
	r = withKeepPatch(r, Options{})
	hr, err := newHelmRelease(r, limits{}, object.Owner{})
	if err != nil {
		return nil, err
	}
	s := newSources(r.Chart, Options{})
	return append(secretsOf(r, limits{}, Options{}), s.repository, s.helmChart, hr), nil
}

// newHelmRelease returns the HelmRelease for a release that prepare has returned.
func newHelmRelease(r release.Release, l limits, owner object.Owner) (*unstructured.Unstructured, error) {
	spec := helmReleaseSpec(r, l.integers, owner)
	l.applyTo(&spec)
	hr, err := newObject(helmReleaseKind, spec.StorageNamespace, r.Name, &helmv2.HelmRelease{Spec: spec})
	if err != nil {
		return nil, err
	}
	// Otherwise Flux's first reconcile would only add the finalizer, and its second would wait for the back-off.
	hr.SetFinalizers([]string{helmv2.HelmReleaseFinalizer})
	dropEmptyPolicies(specOf(hr))
	// The Go type omits false, but applying the HelmRelease must resume it.
	return hr, unstructured.SetNestedField(hr.Object, false, "spec", "suspend")
}

// helmReleaseSpec adds chartRef to the release's spec, and replaces its values by references to their Secret if they have one.
func helmReleaseSpec(r release.Release, integers []string, owner object.Owner) helmv2.HelmReleaseSpec {
	spec := *r.Spec.DeepCopy()
	spec.ChartRef = &helmv2.CrossNamespaceSourceReference{
		Kind: sourcev1.HelmChartKind, Namespace: v1.SystemNamespace, Name: chartName(r.Chart, owner),
	}
	if ssa := spec.Install.ServerSideApply; ssa == nil || *ssa {
		// Helm's server-side apply always has the API server validate fields. Without this, Helm would also download and
		// parse the OpenAPI documents for each release, only to find that out.
		spec.Install.DisableOpenAPIValidation = true
	}
	if secret := valuesSecret(r, integers, owner); secret != nil {
		// Flux merges spec.values after the references without a targetPath and before those with one. The Secret must
		// take the same position.
		hasPath := func(from helmv2.ValuesReference) bool { return from.TargetPath != "" }
		before := slices.DeleteFunc(slices.Clone(spec.ValuesFrom), hasPath)
		after := slices.DeleteFunc(spec.ValuesFrom, func(from helmv2.ValuesReference) bool { return !hasPath(from) })
		own := []helmv2.ValuesReference{{Kind: "Secret", Name: secret.GetName()}}
		for i, path := range integers {
			own = append(own, helmv2.ValuesReference{Kind: "Secret", Name: secret.GetName(), ValuesKey: integerKey(i), TargetPath: path})
		}
		spec.ValuesFrom = slices.Concat(before, own, after)
		spec.Values = nil
	}
	return spec
}

// dropEmptyPolicies removes empty maps, such as the `test: {}` that is left of `test.enable: false`. Flux reads them
// as absent, and server-side apply would turn a map that loses its last field into null, which the API server refuses.
func dropEmptyPolicies(spec map[string]any) {
	for key, value := range spec {
		if fields, isMap := value.(map[string]any); isMap && key != "values" {
			dropEmptyPolicies(fields)
			if len(fields) == 0 {
				delete(spec, key)
			}
		}
	}
}

// valuesSecret returns the Secret for a release's values, or nil if they are not sensitive and none must be an integer. Its
// name includes a hash of the values, because Flux reconciles when valuesFrom changes and not when a Secret's data does.
func valuesSecret(r release.Release, integers []string, owner object.Owner) *unstructured.Unstructured {
	if !r.Sensitive && len(integers) == 0 || r.Spec.Values == nil {
		return nil
	}
	data, numbers := map[string][]byte{"values.yaml": r.Spec.Values.Raw}, release.IntegersForFlux(r.Spec)
	for i, path := range integers {
		data[integerKey(i)] = strconv.AppendInt(nil, numbers[path], 10)
	}
	name := hashedName(r.Name+"-values", owner.ID, string(r.Spec.Values.Raw)+strings.Join(integers, "\n"))
	return mustNewObject(gvr.Secret, r.Spec.StorageNamespace, name, &corev1.Secret{Data: data})
}

func integerKey(i int) string { return "slipway-integer-" + strconv.Itoa(i) }

// integersOf returns the integers that helmReleaseSpec was given for a spec.
func integersOf(spec helmv2.HelmReleaseSpec) (paths []string) {
	for _, from := range spec.ValuesFrom {
		if from.ValuesKey == integerKey(len(paths)) {
			paths = append(paths, from.TargetPath)
		}
	}
	return paths
}

// secretsOf returns all the Secrets that Flux reads for a release.
func secretsOf(r release.Release, l limits, o Options) []*unstructured.Unstructured {
	secrets := newSources(r.Chart, o).secrets
	if values := valuesSecret(r, l.integers, o.Owner); values != nil {
		return append(secrets, values)
	}
	return secrets
}

// sources are the objects from which source-controller fetches one chart. They are in Slipway's namespace, where the
// releases' workloads cannot read the repository's credentials.
type sources struct {
	secrets               []*unstructured.Unstructured
	repository, helmChart *unstructured.Unstructured
}

func newSources(ref chart.Ref, o Options) (s sources) {
	source, interval := ref.Source, metav1.Duration{Duration: sourceInterval}
	name := repositoryName(source, o.Owner)
	repository := sourcev1.HelmRepositorySpec{URL: source.URL, Interval: interval}
	if source.IsOCI() {
		repository.Type, repository.Insecure = sourcev1.HelmRepositoryTypeOCI, source.PlainHTTP
	}
	addSecret := func(suffix string, data map[string][]byte) *fluxmeta.LocalObjectReference {
		s.secrets = append(s.secrets, mustNewObject(gvr.Secret, v1.SystemNamespace, name+suffix, &corev1.Secret{Data: data}))
		return &fluxmeta.LocalObjectReference{Name: name + suffix}
	}
	if source.Username != "" || source.Password != "" {
		login := map[string][]byte{"username": []byte(source.Username), "password": []byte(source.Password)}
		repository.SecretRef = addSecret("-login", login)
	}
	certificates := map[string][]byte{"ca.crt": []byte(source.CA), "tls.crt": []byte(source.Cert), "tls.key": []byte(source.Key)}
	if maps.DeleteFunc(certificates, func(_ string, pem []byte) bool { return len(pem) == 0 }); len(certificates) > 0 {
		repository.CertSecretRef = addSecret("-ca", certificates)
	}
	s.repository = mustNewObject(repositoryKind, v1.SystemNamespace, name, &sourcev1.HelmRepository{Spec: repository})
	s.helmChart = mustNewObject(helmChartKind, v1.SystemNamespace, chartName(ref, o.Owner), &sourcev1.HelmChart{
		Spec: sourcev1.HelmChartSpec{
			Chart: ref.Name, Version: ref.Version, ValuesFiles: ref.ValuesFiles, Interval: interval,
			SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: sourcev1.HelmRepositoryKind, Name: name},
		},
	})
	// The finalizers save Flux a reconcile. It never reconciles an OCI HelmRepository, so that must have none.
	s.helmChart.SetFinalizers([]string{sourcev1.SourceFinalizer})
	if !source.IsOCI() {
		s.repository.SetFinalizers([]string{sourcev1.SourceFinalizer})
	}
	if o.Revision != "" {
		s.repository.SetAnnotations(map[string]string{revisionAnnotation: o.Revision})
	}
	return s
}

func newObject(kind schema.GroupVersionKind, namespace, name string, typed runtime.Object) (*unstructured.Unstructured, error) {
	typed.GetObjectKind().SetGroupVersionKind(kind)
	o, err := object.From(typed)
	if err != nil {
		return nil, err
	}
	o.SetNamespace(namespace)
	o.SetName(name)
	o.SetLabels(map[string]string{deliveryLabel: "flux"})
	return o, nil
}

// mustNewObject is for types that hold no raw JSON, whose conversion cannot fail.
func mustNewObject(kind schema.GroupVersionKind, namespace, name string, typed runtime.Object) *unstructured.Unstructured {
	o, err := newObject(kind, namespace, name, typed)
	utilruntime.Must(err)
	return o
}

func repositoryName(source chart.Source, owner object.Owner) string {
	return hashedName(cmp.Or(source.Name, "charts"), owner.ID, source.Name, source.URL)
}

// chartName differs for each version of a chart, so that one write to a HelmRelease changes both its chart and its values.
func chartName(ref chart.Ref, owner object.Owner) string {
	return hashedName(ref.Name+"-"+ref.Version,
		repositoryName(ref.Source, owner), ref.Name, ref.Version, ref.Digest, strings.Join(ref.ValuesFiles, "\n"))
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func hashedName(readable string, content ...any) string {
	readable = notInName.ReplaceAllString(strings.ToLower(readable), "-")
	return strings.TrimPrefix(strings.Trim(readable[:min(len(readable), 44)], "-")+"-"+shortHash(readable, content), "-")
}

func shortHash(content ...any) string {
	encoded, _ := json.Marshal(content) // Strings and API types always marshal.
	return fmt.Sprintf("%x", sha256.Sum256(encoded))[:12]
}
