package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/variables"
)

// Purpose names the command that loads records, which decides how a platform's folder is packed.
type Purpose int

// Each Purpose does more than the one before it.
const (
	ForRender Purpose = iota // use no network
	ForPlan                  // resolve the charts
	ForApply                 // also refuse ciphertext, and a folder that was edited since it was published
)

// RecordFlags are the flags with which render, plan and apply get their records.
type RecordFlags struct {
	files, kustomizations        []string
	recursive                    bool
	template, platform, registry string
	variables, values, texts     []string
}

// AddTo adds the flags to a command.
func (f *RecordFlags) AddTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "a `file` or folder of objects, a platform's folder, or - for stdin; repeatable")
	flags.BoolVarP(&f.recursive, "recursive", "R", false, "also read the folders inside those of -f")
	flags.StringArrayVarP(&f.kustomizations, "kustomize", "k", nil, "a `folder` with a kustomization.yaml to build; repeatable")
	flags.StringVar(&f.template, "template", "", "use the cluster template in this `file`, whichever the records name")
	flags.StringVar(&f.platform, "platform", "", "use the platform in this `folder`, whichever the records name")
	flags.StringVar(&f.registry, "registry", "", "the oci:// `address` for the charts that are kept in the platform's folder")
	flags.StringArrayVar(&f.variables, "set-variable", nil, "set a template variable, as `NAME=VALUE`; repeatable")
	flags.StringArrayVar(&f.values, "set", nil, "set a platform value, as `a.b=VALUE`; text unless it is true, false, null or a whole number")
	flags.StringArrayVar(&f.texts, "set-string", nil, "set a platform value to text, as `a.b=VALUE`")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.MarkFlagFilename("template")
	_ = cmd.MarkFlagDirname("platform")
	_ = cmd.MarkFlagDirname("kustomize")
}

// IsRepository reports whether the flags name a tree of files, from which an object can be missing, and not single ones.
func (f *RecordFlags) IsRepository() bool { return f.recursive || len(f.kustomizations) > 0 }

// Load reads the files and applies the flags. It reports all their problems before it contacts a cluster or a chart repository.
func (f *RecordFlags) Load(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, purpose Purpose) (*Set, error) {
	if len(f.files)+len(f.kustomizations) == 0 {
		return nil, problem.New(`name the records with -f FILE; "slipway new" prints one to start from`)
	}
	set := &Set{
		Templates: map[v1.VersionedRef]*v1.ClusterTemplate{}, Platforms: map[v1.VersionedRef]*v1.Platform{}, docs: map[object.Ref]*yamlfile.Document{},
	}
	repo, err := readRepository(ctx, streams.In, f.files, f.kustomizations, f.recursive)
	problems := []error{err}
	documents := &reader{Set: set, admin: admin, purpose: purpose, named: repo.named, others: map[string][]string{}}
	for _, doc := range repo.docs {
		problems = append(problems, documents.add(ctx, doc))
	}
	for _, sentence := range append(repo.passedOver, documents.passedOver()...) {
		streams.Notef("%s", sentence)
	}
	loaded := make([]*platform.Platform, len(repo.folders))
	for i, dir := range repo.folders {
		loaded[i], err = platform.Load(dir)
		problems = append(problems, inFolder(dir, err))
	}
	given, err := f.loadOverrides(ctx, streams.In)
	problems = append(problems, err)
	if f.registry != "" && f.platform == "" && len(repo.folders) == 0 {
		problems = append(problems, problem.New("--registry is for the charts in a platform's folder; add --platform FOLDER, or drop it"))
	}
	for _, r := range set.Records {
		err := setNamespace(r, admin)
		if err == nil {
			streams.Warn(given.applyTo(r.WorkloadCluster)...)
			err = errors.Join(f.setValues(r.WorkloadCluster), variables.Check(r.WorkloadCluster))
		}
		r.Key = driver.Key{Namespace: r.Namespace, Name: r.Name}
		problems = append(problems, r.doc.Locate(err), set.register(gvr.WorkloadCluster, r, r.doc))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	others := len(set.docs) + len(set.Templates) + len(set.Platforms) + len(set.Encrypted) + len(loaded)
	if len(set.Records) == 0 && (purpose == ForRender || others == 0) {
		return nil, problem.New(`there is no WorkloadCluster in %s; "slipway new" prints one to start from`,
			strings.Join(slices.Concat(f.files, f.kustomizations), ", "))
	}

	for i, dir := range repo.folders {
		folder, err := packFolder(ctx, admin, loaded[i], dir, f.registry, purpose)
		if err == nil {
			set.Folders, err = append(set.Folders, folder), set.addPlatform(folder.packed)
		}
		if err != nil {
			return nil, inFolder(dir, err)
		}
		if purpose == ForPlan && !folder.IsPublished() && !loaded[i].IsLocked() {
			streams.Warn(fmt.Sprintf(`%s has no %s, so a later publish may take other charts than this plan; run "slipway platform lock %[1]s"`,
				dir, platform.LockFile))
		}
	}
	if given.template != nil {
		set.Templates[given.template.Spec.VersionedRef] = given.template
	}
	if given.platform != nil {
		folder, err := packFolder(ctx, admin, given.platform, f.platform, f.registry, purpose)
		if err != nil {
			return nil, err
		}
		set.Folders, set.Platforms[given.platform.Ref()] = append(set.Folders, folder), folder.packed
	}
	// With a cluster to ask, a record has the versions that its channel has rolled out, and not those in the channel's spec.
	if purpose == ForRender {
		set.linkSources(set.Channels)
	} else {
		set.linkSources(nil)
	}
	return set, nil
}

// setValues applies --set-variable, --set and --set-string to a record.
func (f *RecordFlags) setValues(record *v1.WorkloadCluster) error {
	return errors.Join(
		assign("--set-variable", f.variables, func(name, value string) error {
			if record.Spec.Variables == nil {
				record.Spec.Variables = map[string]string{}
			}
			record.Spec.Variables[name] = value
			return nil
		}),
		assign("--set", f.values, func(path, value string) error { return variables.SetValue(record, path, yamlfile.FlagValue(value)) }),
		assign("--set-string", f.texts, func(path, value string) error { return variables.SetValue(record, path, value) }),
	)
}

// assign takes all that follows the first "=" as the value, commas too. Its error omits the text, which may be a secret.
func assign(flag string, assignments []string, set func(key, value string) error) error {
	for _, assignment := range assignments {
		key, value, ok := strings.Cut(assignment, "=")
		if !ok || key == "" {
			return problem.New("%s takes KEY=VALUE", flag)
		}
		if err := set(key, value); err != nil {
			return err
		}
	}
	return nil
}

// overrides are what --template and --platform name. Either may be nil.
type overrides struct {
	template *v1.ClusterTemplate
	platform *platform.Platform
}

func (f *RecordFlags) loadOverrides(ctx context.Context, stdin io.Reader) (o overrides, err error) {
	var templateErr, platformErr error
	if f.template != "" {
		o.template, templateErr = loadTemplate(ctx, stdin, f.template)
	}
	if f.platform != "" {
		o.platform, platformErr = platform.Load(f.platform)
		if _, err := os.Stat(f.platform); err != nil && strings.Contains(f.platform, "@") {
			platformErr = problem.Field("--platform", "takes a folder; name a published platform in the record, under spec.platform")
		}
	}
	return o, errors.Join(templateErr, platformErr)
}

func loadTemplate(ctx context.Context, stdin io.Reader, path string) (*v1.ClusterTemplate, error) {
	name, data, err := readFile(ctx, stdin, path)
	if err != nil {
		return nil, err
	}
	return catalog.Load(ctx, name, data)
}

// applyTo points spec.template and spec.platform at the overrides, and warns if the record named something else.
func (o overrides) applyTo(record *v1.WorkloadCluster) (warnings []string) {
	replace := func(what string, written *v1.VersionedRef, given v1.VersionedRef) {
		if written.Name != "" && written.Version != "" && *written != given {
			warnings = append(warnings, fmt.Sprintf("%s names %s %s; using %s from --%[2]s instead", record.Name, what, *written, given))
		}
		*written = given
	}
	spec := &record.Spec
	if o.template != nil && spec.Existing == nil {
		spec.Template = cmp.Or(spec.Template, &v1.VersionedRef{})
		replace("template", spec.Template, o.template.Spec.VersionedRef)
	}
	if o.platform != nil {
		spec.Platform = cmp.Or(spec.Platform, &v1.PlatformSelection{})
		replace("platform", &spec.Platform.VersionedRef, o.platform.Ref())
	}
	return warnings
}
