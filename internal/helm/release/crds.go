package release

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/pkg/object"
)

// crdPolicy returns the policy for the crds folder in the release's next install or upgrade.
func (t target) crdPolicy() helmv2.CRDsPolicy {
	if t.history.installed() {
		return t.Spec.Upgrade.CRDs
	}
	return t.Spec.Install.CRDs
}

// chartCRDs returns the CRDs in the crds folders of the chart and its enabled subcharts.
func chartCRDs(ctx context.Context, req request, policy helmv2.CRDsPolicy) (crds []*unstructured.Unstructured, err error) {
	c, err := req.options.Charts.Load(ctx, req.Chart)
	if err != nil || policy == helmv2.Skip {
		return nil, err
	}
	files, err := chart.CRDs(ctx, c, req.values)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		objects, err := req.cluster.parseManifest(ctx, bytes.NewReader(file.File.Data))
		if err != nil {
			return nil, problem.At(file.Filename, 0, "%v", err)
		}
		for _, o := range objects {
			if !isCRD(o) {
				object.Report(ctx, "passing over %s in %s, as Flux does: it is not a CRD", object.RefOf(o), file.Filename)
				continue
			}
			o.SetNamespace("")
			delete(o.Object, "status")
			if req.forFlux {
				addMetadata(o, "labels", req.originLabels())
			}
			crds = append(crds, o)
		}
	}
	return without(crds, nil), nil
}

// applyChartCRDs creates or upgrades the chart's CRDs, and waits until they are established. It reports whether there are any.
func applyChartCRDs(ctx context.Context, req request, policy helmv2.CRDsPolicy) (bool, error) {
	crds, err := chartCRDs(ctx, req, policy)
	if err != nil || len(crds) == 0 {
		return false, err
	}
	err = forEach(crds, func(i int, crd *unstructured.Unstructured) error {
		live, err := req.cluster.find(ctx, crd)
		crds[i] = live
		if err != nil || live != nil && policy != helmv2.CreateReplace {
			return err
		}
		keep, err := keepCRDAndReport(ctx, req.target, crd, live)
		if keep || err != nil {
			return err
		}
		annotateCRD(crd, req.Chart)
		crds[i], err = crdWriter(req.target).write(ctx, crd, live)
		return err
	})
	if err != nil {
		return true, fmt.Errorf("applying the chart's CRDs: %w", err)
	}
	return true, req.cluster.waitAll(ctx, crds, time.Minute, func(*unstructured.Unstructured) object.Check { return object.Ready })
}

// outdatedCRDs returns the CRDs of the crds folder whose live schema is not the chart's, if the record allows
// ReplaceCRDs. An earlier run without ReplaceCRDs may have kept them, and the release needs no upgrade that would apply them.
func outdatedCRDs(ctx context.Context, req request) (outdated objectDiffs, err error) {
	if !req.options.ReplaceCRDs || req.crdPolicy() != helmv2.CreateReplace {
		return nil, nil
	}
	crds, err := chartCRDs(ctx, req, helmv2.CreateReplace)
	if err != nil {
		return nil, err
	}
	for _, crd := range crds {
		live, err := req.cluster.find(ctx, crd)
		if err != nil {
			return nil, err
		}
		diff := &objectDiff{desired: crd, live: live, writer: crdWriter(req.target)}
		if err := compareCRD(ctx, req.target, diff); err != nil {
			return nil, err
		}
		if diff.drifted {
			outdated = append(outdated, diff)
		}
	}
	return outdated, nil
}

// compareCRD completes the diff of a CRD. It counts as drifted only if the record allows ReplaceCRDs, because the
// chart's CRD is older than the live one after a rollback or a downgrade.
func compareCRD(ctx context.Context, t target, diff *objectDiff) (err error) {
	if !t.options.ReplaceCRDs || diff.live == nil || sameSchema(diff.desired, diff.live) {
		return nil
	}
	// Two charts that both ship the CRD would overwrite each other in every run. Only an upgrade takes it from the other.
	other, _, _ := strings.Cut(diff.live.GetAnnotations()[chartAnnotation], " ")
	if other != t.Chart.Name && t.options.HasChart != nil && t.options.HasChart(other) {
		return nil
	}
	consent.Used(ctx, v1.AllowReplaceCRDs, "replace %s", object.RefOf(diff.live))
	copyChartAnnotation(diff.desired, diff.live)
	diff.drifted = true
	diff.dryRun, err = diff.writer.trying().write(ctx, diff.desired, diff.live)
	return err
}

// chartAnnotation holds the name and version of the chart that a CRD came from, as in "cert-manager 1.20.2".
const chartAnnotation = "slipway.dev/chart"

// annotateCRD sets the chartAnnotation if o is a CRD. Call it just before o is written.
func annotateCRD(o *unstructured.Unstructured, from chart.Ref) {
	if isCRD(o) && from.Name != "" {
		addMetadata(o, "annotations", map[string]string{chartAnnotation: from.Name + " " + from.Version})
	}
}

// copyChartAnnotation keeps the chartAnnotation from showing as a difference between a manifest and the live CRD.
func copyChartAnnotation(o, live *unstructured.Unstructured) {
	if live != nil && live.GetAnnotations()[chartAnnotation] != "" {
		addMetadata(o, "annotations", map[string]string{chartAnnotation: live.GetAnnotations()[chartAnnotation]})
	}
}

// reasonToKeepCRD says why a live CRD must not be replaced by the chart's, or returns "". The API server prunes from
// stored objects the fields that a schema lacks, so an older definition loses data.
func reasonToKeepCRD(ctx context.Context, t target, wanted, live *unstructured.Unstructured) (why string, err error) {
	if live == nil || !isCRD(live) {
		return "", nil
	}
	why, err = crdOrigin(ctx, t, wanted, live)
	if err != nil || why == "" {
		return "", err
	}
	if !t.options.ReplaceCRDs {
		return why + "; add ReplaceCRDs to spec.allow to replace it", nil
	}
	if !sameSchema(wanted, live) {
		consent.Used(ctx, v1.AllowReplaceCRDs, "replace %s, though %s", object.RefOf(live), why)
	}
	return "", nil
}

// keepCRDAndReport is reasonToKeepCRD for a write. It tells the user of a kept CRD whose schema is not the chart's.
func keepCRDAndReport(ctx context.Context, t target, wanted, live *unstructured.Unstructured) (keep bool, err error) {
	why, err := reasonToKeepCRD(ctx, t, wanted, live)
	if why != "" && !sameSchema(wanted, live) {
		object.Report(ctx, "kept %s: %s", object.RefOf(live), problem.Text(why))
	}
	return why != "", err
}

// isKeptCRD reports whether o is a CRD that exists and will not be replaced. After an error it returns false, so that
// the caller checks o like any other object, which reports the error.
func isKeptCRD(ctx context.Context, t target, o *unstructured.Unstructured) bool {
	if !isCRD(o) {
		return false
	}
	live, _ := t.cluster.find(ctx, o)
	why, _ := reasonToKeepCRD(ctx, t, o, live)
	return why != ""
}

// crdOrigin returns "" if a live CRD came from this chart at no later version, and otherwise says where it came from.
func crdOrigin(ctx context.Context, t target, wanted, live *unstructured.Unstructured) (string, error) {
	name, version, annotated := strings.Cut(live.GetAnnotations()[chartAnnotation], " ")
	_, templated := releaseOf(live)
	switch writer := schemaWriter(live); {
	case t.options.Downgrade || t.Downgrade:
		return "a later version may have installed it", nil
	case writer != "" && !isHelmManager(writer):
		return "it was written by " + writer, nil
	case annotated && (name != t.Chart.Name || isNewer(version, t.Chart.Version)):
		return fmt.Sprintf("it is from chart %s %s", name, version), nil
	case annotated && (writer != fluxManager || !templated): // Flux writes only the CRDs among the templates.
		return "", nil
	}
	return unannotatedCRDOrigin(ctx, t, wanted, live, annotated)
}

// unannotatedCRDOrigin is crdOrigin for a CRD that Flux or the helm CLI may have written, since they set no
// chartAnnotation. The CRD is the chart's own if the release has it, and if it has no field that the chart never had.
func unannotatedCRDOrigin(ctx context.Context, t target, wanted, live *unstructured.Unstructured, ours bool) (string, error) {
	other, inRelease := releaseOf(live)
	if inOtherRelease(live, t.Spec.ReleaseName, t.Spec.TargetNamespace) {
		return "it is from release " + other.String(), nil
	}
	revisions, err := t.history.liveRevisions()
	if err != nil {
		return "", err
	}
	c, err := t.options.Charts.Load(ctx, t.Chart)
	if err != nil {
		return "", err
	}
	known := schemaFields(wanted)
	ours = ours || inRelease
	for _, revision := range revisions {
		if revision.Chart.Name() != c.Name() || revision.Info.Status.IsPending() {
			continue
		}
		if isNewer(revision.Chart.Metadata.Version, t.Chart.Version) {
			return fmt.Sprintf("it is from chart %s %s", revision.Chart.Name(), revision.Chart.Metadata.Version), nil
		}
		fields := storedCRDFields(ctx, t, revision, live.GetName())
		ours, known = ours || len(fields) > 0, known.Union(fields)
	}
	if !ours {
		return "it was not installed by this chart", nil
	}
	if lost := sets.List(schemaFields(live).Difference(known)); len(lost) > 0 {
		return "it has " + lost[0] + ", which the chart's lacks", nil
	}
	return "", nil
}

// storedCRDFields returns the schemaFields of the named CRD in a revision's manifest or crds folders.
func storedCRDFields(ctx context.Context, t target, revision *helmrelease.Release, name string) sets.Set[string] {
	t.history.crdFieldsMu.Lock()
	defer t.history.crdFieldsMu.Unlock()
	if t.history.crdFields[revision] == nil {
		// A document that does not parse holds no CRD that was applied.
		objects, _ := t.cluster.parseManifest(ctx, strings.NewReader(revision.Manifest))
		for _, file := range withSubcharts(ctx, t, revision).CRDObjects() {
			more, _ := t.cluster.parseManifest(ctx, bytes.NewReader(file.File.Data))
			objects = append(objects, more...)
		}
		t.history.crdFields[revision] = map[string]sets.Set[string]{}
		for _, o := range objects {
			if isCRD(o) {
				t.history.crdFields[revision][o.GetName()] = schemaFields(o)
			}
		}
	}
	return t.history.crdFields[revision][name]
}

// withSubcharts returns a revision's chart, loaded from the release's source if it has subcharts, since Helm does not
// store those. If that version cannot be loaded, the subcharts' CRDs count as coming from elsewhere.
func withSubcharts(ctx context.Context, t target, revision *helmrelease.Release) *helmchart.Chart {
	now, err := t.options.Charts.Load(ctx, t.Chart)
	if err != nil || len(now.Dependencies()) == 0 {
		return revision.Chart
	}
	ref := t.Chart
	if ref.Version == revision.Chart.Metadata.Version {
		return now
	}
	ref.Version, ref.Digest, ref.ValuesFiles = revision.Chart.Metadata.Version, "", nil
	then, err := t.options.Charts.Load(ctx, ref)
	if err != nil {
		return revision.Chart
	}
	return then
}

// schemaWriter names the field manager that last wrote a CRD's versions.
func schemaWriter(crd *unstructured.Unstructured) (manager string) {
	for _, entry := range crd.GetManagedFields() {
		if entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:versions"`)) {
			continue
		}
		// Several managers own the field only if they wrote the same value.
		manager = entry.Manager
		if isHelmManager(manager) {
			break
		}
	}
	return manager
}

// schemaFields lists a CRD's versions and the fields of each, as in "v1.spec.size".
func schemaFields(crd *unstructured.Unstructured) sets.Set[string] {
	fields := sets.New[string]()
	var walk func(path string, node any)
	walk = func(path string, node any) {
		schema, isSchema := node.(map[string]any)
		if !isSchema {
			return
		}
		fields.Insert(path)
		properties, _ := schema["properties"].(map[string]any)
		for name, property := range properties {
			walk(path+"."+name, property)
		}
		walk(path+"[]", schema["items"])
		walk(path+".*", schema["additionalProperties"])
	}
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	for _, item := range versions {
		version, _ := item.(map[string]any)
		schema, _, _ := unstructured.NestedFieldNoCopy(version, "schema", "openAPIV3Schema")
		walk(fmt.Sprint(version["name"]), schema)
	}
	return fields
}

// sameSchema reports whether two CRDs have the same versions and fields.
func sameSchema(a, b *unstructured.Unstructured) bool { return schemaFields(a).Equal(schemaFields(b)) }

// isNewer reports whether both are semantic versions, and a is the greater.
func isNewer(a, b string) bool {
	first, errA := semver.NewVersion(a)
	second, errB := semver.NewVersion(b)
	return errA == nil && errB == nil && first.GreaterThan(second)
}

// Narrows reports whether a live CRD has a version or a field that its manifest lacks.
func Narrows(manifest, live *unstructured.Unstructured) bool {
	return !schemaFields(manifest).IsSuperset(schemaFields(live))
}

// WrittenByStep reports whether a CRD's schema was last applied by an objects step or a migration.
func WrittenByStep(live *unstructured.Unstructured) bool {
	return schemaWriter(live) == object.FieldManager
}
