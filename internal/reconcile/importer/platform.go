package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	rcommon "helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
)

// folder is a platform that is not written yet.
type folder struct {
	files map[string]string
	// values has each release's values under the name of its step, as YAML. Any of them may be secret, so no file has them.
	values []byte
}

const bundleHeader = `# Helm stores no order among releases. For this to build a new cluster, mark the network with "bootstrap: true",
# and add dependsOn. Move each value that is not secret here, or to platform.yaml, from the record's Secret.
releases:
`

// describePlatform returns the platform that installs the releases as they are, and makes the record use it with the values in a Secret.
func describePlatform(record *v1.WorkloadCluster, releases []release.Stored, options Options) (*folder, error) {
	releases, err := options.choose(releases)
	if err != nil {
		return nil, err
	}
	var bundle strings.Builder
	var sources []map[string]string
	values, defaults := map[string]any{}, map[string]any{}
	for _, r := range releases {
		step, url := stepName(r, releases), options.source(r)
		i := slices.IndexFunc(sources, func(source map[string]string) bool { return source["url"] == url })
		if i < 0 {
			i, sources = len(sources), append(sources, map[string]string{"name": step, "url": url})
		}
		fields := [][2]string{{"name", step}, {"namespace", r.Namespace}, {"source", sources[i]["name"]}, {"chart", r.Chart}, {"version", r.ChartVersion}}
		if step != r.Name {
			fields = append(fields, [2]string{"releaseName", r.Name})
		}
		lead := "  - "
		for _, field := range fields {
			// A chart's author chose its name, so that must not open an action of the bundle's template.
			fmt.Fprintf(&bundle, "%s%s: %s\n", lead, field[0], strings.ReplaceAll(fmt.Sprintf("%q", field[1]), "{", `\x7b`))
			lead = "    "
		}
		fmt.Fprintf(&bundle, "    values: {{ toJson (index .Values %q) }}\n", step)
		defaults[step] = map[string]any{}
		if len(r.Values) > 0 {
			values[step] = r.Values
		}
	}
	ref := versioned(record)
	config, err := yaml.Marshal(map[string]any{
		"name": ref.Name, "version": ref.Version, "namespaces": []string{record.Namespace}, "sources": sources, "values": defaults,
	})
	if err != nil {
		return nil, err
	}
	p := &folder{files: map[string]string{"platform.yaml": string(config), "bundles/imported.yaml": bundleHeader + bundle.String()}}
	record.Spec.Platform = &v1.PlatformSelection{VersionedRef: ref}
	if len(values) > 0 {
		record.Spec.Platform.ValuesFrom = []v1.ValuesSource{{SecretRef: v1.SecretKeyRef{Name: valuesSecret(record)}}}
		p.values, err = yaml.Marshal(values)
	}
	return p, err
}

func valuesSecret(record *v1.WorkloadCluster) string { return record.Name + "-values" }

// choose returns the releases that are not skipped, or all that is wrong with them.
func (o Options) choose(releases []release.Stored) (chosen []release.Stored, _ error) {
	var problems []error
	unused, unknown := slices.Clone(o.Skip), map[string]bool{}
	for _, r := range releases {
		names := func(skipped string) bool { return skipped == r.Name || skipped == r.Namespace+"/"+r.Name }
		switch {
		case slices.ContainsFunc(o.Skip, names):
			unused = slices.DeleteFunc(unused, names)
		case r.Status != rcommon.StatusDeployed:
			problems = append(problems, problem.New("release %s/%s is %s, so its values may not be those that run; "+
				"mend it with helm, or pass --skip %[1]s/%[2]s", r.Namespace, r.Name, r.Status))
		case o.source(r) == "":
			unknown[r.Chart] = true
		default:
			chosen = append(chosen, r)
		}
	}
	for _, chart := range slices.Sorted(maps.Keys(unknown)) {
		problems = append(problems, problem.New("Helm does not store where the chart %s came from; pass --source %[1]s=URL, or --skip its release", chart))
	}
	for _, skipped := range unused {
		problems = append(problems, problem.New("--skip %s names no release; \"helm list -A\" shows them", skipped))
	}
	if len(problems) == 0 && len(chosen) == 0 {
		return nil, problem.New("the cluster has no Helm release to make a platform from; leave out --platform")
	}
	return chosen, errors.Join(problems...)
}

func (o Options) source(r release.Stored) string { return cmp.Or(o.Sources[r.Chart], o.Sources[""]) }

// stepName returns a release's name if that can be a step's, and no other release has it.
func stepName(r release.Stored, all []release.Stored) string {
	taken := slices.ContainsFunc(all, func(other release.Stored) bool { return other.Name == r.Name && other.Namespace != r.Namespace })
	if !taken && len(validation.IsDNS1123Label(r.Name)) == 0 {
		return r.Name
	}
	return render.Fit(r.Namespace+"-"+strings.ReplaceAll(r.Name, ".", "-"), validation.DNS1123LabelMaxLength)
}

// checkFolder refuses a folder that holds anything.
func checkFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 || err != nil && !errors.Is(err, os.ErrNotExist) {
		return problem.New("%s exists, and is not an empty folder; name another for the platform", dir)
	}
	return nil
}

// write writes the platform's files into a folder.
func (p *folder) write(dir string) error {
	if err := os.MkdirAll(filepath.Join(dir, "bundles"), 0o750); err != nil {
		return err
	}
	for name, text := range p.files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
