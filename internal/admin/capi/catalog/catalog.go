// Package catalog makes ClusterTemplates from files, and holds the built-in ones.
package catalog

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/templates/clusters"
)

const (
	// maxPlainSize is the most text that is stored uncompressed. With more, kubectl apply's copy of the object would not fit
	// in its annotation.
	maxPlainSize      = 128 << 10
	maxCompressedSize = 1 << 20
)

var (
	// These tell a ClusterTemplate document from a bare template, even if it has a mistake and cannot be parsed.
	hasTemplateKind      = regexp.MustCompile(`\bkind\W+ClusterTemplate\b`)
	hasSlipwayAPIVersion = regexp.MustCompile(`(?i)\bapiVersion\W+slipway\.dev/`)
	// Providers' clusterctl templates hold Jinja and Go templates of their own, but none that use these fields.
	usesGoData      = regexp.MustCompile(`\{\{[^}]*\.(Variables|Name|Namespace|KubernetesVersion|Pool)\b`)
	namePart        = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	semanticVersion = regexp.MustCompile(`^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$`)
)

// Read parses a ClusterTemplate document. If the file is a bare template, it returns a ClusterTemplate with that text and no
// name or version.
func Read(file string, data []byte) (*v1.ClusterTemplate, error) {
	text, err := yamlfile.Text(file, data)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, problem.At(file, 0, "is empty; give a cluster template")
	}
	bare := &v1.ClusterTemplate{Spec: v1.ClusterTemplateSpec{Text: yamlfile.EndLine(text)}}
	if !hasSlipwayAPIVersion.MatchString(text) {
		return bare, nil
	}
	documents, err := yamlfile.Parse(file, data)
	switch {
	case err != nil && !hasTemplateKind.MatchString(text), slices.ContainsFunc(documents, isForeign):
		return bare, nil // It only mentions one of Slipway's objects.
	case err != nil:
		return nil, err
	case len(documents) != 1:
		return nil, problem.At(file, 0, "holds %d documents; give one ClusterTemplate", len(documents))
	}
	return kinds.Template(documents[0])
}

func isForeign(document *yamlfile.Document) bool {
	group, _, _ := strings.Cut(document.Scalar("apiVersion"), "/")
	return group != "" && !strings.EqualFold(group, v1.GroupVersion.Group)
}

// Load reads one file into a template that is ready to publish. A bare template is named after the file, at version 1.0.0.
func Load(ctx context.Context, file string, data []byte) (*v1.ClusterTemplate, error) {
	t, err := Read(file, data)
	if err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(strings.ToLower(filepath.Base(file)), ".")
	if !namePart.MatchString(name) {
		name = "template"
	}
	t.Spec.Name, t.Spec.Version = cmp.Or(t.Spec.Name, name), cmp.Or(t.Spec.Version, "1.0.0")
	_, err = Complete(ctx, t)
	return t, err
}

// Complete validates a template, sets the fields that derive from its text, and compresses the text if it is large.
func Complete(ctx context.Context, t *v1.ClusterTemplate) (warnings []string, err error) {
	spec := &t.Spec
	spec.Version = kinds.Version(spec.Version)
	text, err := render.Text(spec)
	if err := errors.Join(err, check(spec)); err != nil {
		return nil, err
	}
	t.TypeMeta = metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: "ClusterTemplate"}
	t.ObjectMeta = metav1.ObjectMeta{Name: spec.ObjectName(), Labels: t.Labels, Annotations: t.Annotations}
	if spec.Format == "" {
		spec.Format = v1.FormatClusterctl
		if usesGoData.MatchString(text) && !strings.Contains(text, "${CLUSTER_NAME") {
			spec.Format = v1.FormatGo
		}
	}
	warnings, err = render.Describe(ctx, spec)
	if err != nil {
		return nil, err
	}
	if len(spec.Text) > maxPlainSize {
		var packed bytes.Buffer
		writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid.
		_, err := writer.Write([]byte(text))
		if err := errors.Join(err, writer.Close()); err != nil {
			return nil, err
		}
		spec.Text, spec.Compressed = "", packed.Bytes()
	}
	if len(spec.Compressed) > maxCompressedSize {
		return nil, problem.New("template %s is %d KiB when compressed, over the limit of 1 MiB; "+
			"move its add-ons to a platform", spec.Name, len(spec.Compressed)>>10)
	}
	return warnings, nil
}

func check(spec *v1.ClusterTemplateSpec) error {
	var problems []error
	if !namePart.MatchString(spec.Name) {
		problems = append(problems, problem.Field("spec.name",
			"%q cannot be a template's name; use at most 63 lower-case letters, digits and hyphens", spec.Name))
	}
	if !semanticVersion.MatchString(spec.Version) {
		problems = append(problems, problem.Field("spec.version",
			"%q cannot be a template's version; write one such as 1.2.0", spec.Version))
	}
	if (spec.Text == "") == (len(spec.Compressed) == 0) {
		problems = append(problems, problem.New("template %s needs either spec.text or spec.compressed; "+
			"slipway template add --from FILE --with SETTINGS fills it in", spec.Name))
	}
	if spec.Format != "" && spec.Format != v1.FormatClusterctl && spec.Format != v1.FormatGo {
		problems = append(problems, problem.Field("spec.format", "%q is not a format; write Clusterctl or Go", spec.Format))
	}
	seen := map[string]bool{}
	for _, v := range spec.Variables {
		if v.Name == "" || seen[v.Name] {
			problems = append(problems, problem.Field("spec.variables", "each needs a name of its own, and %q is not one", v.Name))
		}
		seen[v.Name] = true
	}
	return errors.Join(problems...)
}

// Builtin returns the templates that come with Slipway, by name.
func Builtin(ctx context.Context) ([]*v1.ClusterTemplate, error) {
	folders, err := fs.ReadDir(clusters.Files, ".")
	if err != nil {
		return nil, err
	}
	var all []*v1.ClusterTemplate
	for _, folder := range folders {
		settings, settingsErr := fs.ReadFile(clusters.Files, folder.Name()+"/template.yaml")
		text, textErr := fs.ReadFile(clusters.Files, folder.Name()+"/objects.yaml.tmpl")
		if err := errors.Join(settingsErr, textErr); err != nil {
			return nil, err
		}
		t, err := Read(folder.Name(), settings)
		if err != nil {
			return nil, err
		}
		t.Spec.Text = string(text)
		if _, err := Complete(ctx, t); err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

// Text returns a template's text, whether it is stored plain or compressed.
func Text(spec *v1.ClusterTemplateSpec) (string, error) { return render.Text(spec) }

// NewestKubernetes returns the newest Kubernetes version that a template has variables for. It returns fallback if the
// template names no version, or only the minor version of fallback.
func NewestKubernetes(t *v1.ClusterTemplateSpec, fallback string) string {
	newest := ""
	for _, key := range slices.Sorted(maps.Keys(t.PerVersion)) {
		if !contract.Behind(key, newest) {
			newest = "v" + strings.TrimPrefix(key, "v")
		}
	}
	switch {
	case newest == "" || strings.Count(newest, ".") == 1 && contract.SameRelease(newest, fallback):
		return fallback
	case strings.Count(newest, ".") == 1:
		return newest + ".0"
	}
	return newest
}
