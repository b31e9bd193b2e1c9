package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/variables"
)

// Purpose names the command that loads records, which decides how the folder of --platform is packed.
type Purpose int

// Each Purpose does more than the one before it.
const (
	ForRender Purpose = iota // use no network
	ForPlan                  // resolve the charts
	ForApply                 // also refuse a folder that was edited since it was published
)

// RecordFlags are the flags with which render, plan and apply get their records.
type RecordFlags struct {
	files                        []string
	template, platform, registry string
	variables, values, texts     []string
}

// AddTo adds the flags to a command.
func (f *RecordFlags) AddTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "a `file` or folder of records, templates and platforms, or - for stdin; repeatable")
	flags.StringVar(&f.template, "template", "", "use the cluster template in this `file`, whichever the records name")
	flags.StringVar(&f.platform, "platform", "", "use the platform in this `folder`, whichever the records name")
	flags.StringVar(&f.registry, "registry", "", "the oci:// `address` for the charts that are kept in the platform's folder")
	flags.StringArrayVar(&f.variables, "set-variable", nil, "set a template variable, as `NAME=VALUE`; repeatable")
	flags.StringArrayVar(&f.values, "set", nil, "set a platform value, as `a.b=VALUE`; text unless it is true, false, null or a whole number")
	flags.StringArrayVar(&f.texts, "set-string", nil, "set a platform value to text, as `a.b=VALUE`")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.MarkFlagFilename("template")
	_ = cmd.MarkFlagDirname("platform")
}

// Set is what the files and flags of one command hold.
type Set struct {
	Records []*Record
	// Templates and Platforms are used in place of the published ones of the same name and version.
	Templates map[v1.VersionedRef]*v1.ClusterTemplate
	Platforms map[v1.VersionedRef]*v1.Platform
	// Folder is nil without --platform.
	Folder *PlatformFolder
}

// Record is a record from a file, with the template and platform of the Set that it names.
type Record struct {
	*v1.WorkloadCluster
	Key     driver.Key
	Sources driver.Sources
	doc     *yamlfile.Document
}

// Locate adds to the driver's error the record's file and lines and, if the set has several records, the record's name.
func (s *Set) Locate(r *Record, err error) error {
	err = r.doc.Locate(err)
	if err != nil && len(s.Records) > 1 {
		return fmt.Errorf("%s: %w", r.Key, err)
	}
	return err
}

// Load reads the files and applies the flags. It reports all their problems before it contacts a cluster or a registry.
func (f *RecordFlags) Load(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, purpose Purpose) (*Set, error) {
	if len(f.files) == 0 {
		return nil, problem.New(`name the records with -f FILE; "slipway new" prints one to start from`)
	}
	set := &Set{Templates: map[v1.VersionedRef]*v1.ClusterTemplate{}, Platforms: map[v1.VersionedRef]*v1.Platform{}}
	docs, err := Documents(ctx, streams.In, f.files...)
	problems, channels := []error{err}, map[driver.Key]*v1.Channel{}
	for _, doc := range docs {
		if doc.Kind() != v1.ChannelKind || purpose != ForRender {
			problems = append(problems, set.add(ctx, doc))
		} else if channel, err := readChannel(doc, admin); err != nil {
			problems = append(problems, err)
		} else {
			channels[driver.Key{Namespace: channel.Namespace, Name: channel.Name}] = channel
		}
	}
	given, err := f.loadOverrides(ctx, streams.In)
	problems = append(problems, err)

	seen := map[driver.Key]*Record{}
	for _, r := range set.Records {
		err := setNamespace(r.WorkloadCluster, admin)
		if err == nil {
			streams.Warn(given.applyTo(r.WorkloadCluster)...)
			err = errors.Join(f.setValues(r.WorkloadCluster), variables.Check(r.WorkloadCluster))
		}
		problems = append(problems, r.doc.Locate(err))
		r.Key = driver.Key{Namespace: r.Namespace, Name: r.Name}
		if first := seen[r.Key]; first != nil {
			problems = append(problems, problem.At(r.doc.File, r.doc.Line("metadata.name"),
				"the record %s is also at %s:%d; rename or remove one", r.Key, first.doc.File, first.doc.Line("metadata.name")))
		}
		seen[r.Key] = r
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	if len(set.Records) == 0 && (purpose != ForApply || len(docs) == 0) {
		return nil, problem.New(`there is no WorkloadCluster in %s; "slipway new" prints one to start from`, strings.Join(f.files, ", "))
	}

	if given.template != nil {
		set.Templates[given.template.Spec.VersionedRef] = given.template
	}
	if given.platform != nil {
		set.Folder, err = packFolder(ctx, admin, given.platform, f.platform, f.registry, purpose)
		if err != nil {
			return nil, err
		}
		set.Platforms[given.platform.Ref()] = set.Folder.packed
	}
	for _, r := range set.Records {
		r.Sources.Channel = channels[r.ChannelKey()]
		written, offered := r.Spec.Written(), cmp.Or(r.Sources.Channel, &v1.Channel{}).Spec.Versions()
		if template := cmp.Or(written.Template, offered.Template); template != nil && r.Spec.Template != nil {
			r.Sources.Template = set.Templates[*template]
		}
		if platform := cmp.Or(written.Platform, offered.Platform); platform != nil {
			r.Sources.Platform = set.Platforms[*platform]
		}
	}
	return set, nil
}

func (s *Set) add(ctx context.Context, doc *yamlfile.Document) error {
	switch kind := doc.Kind(); kind {
	case v1.ClusterTemplateKind:
		return s.addTemplate(ctx, doc)
	case v1.PlatformKind:
		return s.addPlatform(doc)
	case v1.WorkloadClusterKind, "":
		record, err := kinds.Record(doc)
		if err == nil {
			s.Records = append(s.Records, &Record{WorkloadCluster: record, doc: doc})
		}
		return err
	default:
		known := []string{v1.WorkloadClusterKind, v1.ClusterTemplateKind, v1.PlatformKind}
		fix := cmp.Or(problem.Suggest(kind, known), "; apply this one with kubectl")
		switch kind {
		case v1.RolloutKind:
			fix = `; use "slipway rollout start"`
		case v1.ChannelKind:
			fix = `; use "slipway channel apply"`
		}
		return doc.Locate(problem.Field("kind", "is %q, but -f takes WorkloadCluster, ClusterTemplate and Platform%s", kind, fix))
	}
}

func setNamespace(record *v1.WorkloadCluster, admin *admincluster.Connector) error {
	if record.Namespace == "" {
		record.Namespace = admin.Namespace()
	} else if flag := admin.NamespaceFlag; flag != "" && flag != record.Namespace {
		return problem.Field("metadata.namespace", "is %q, but --namespace is %q; drop one of them", record.Namespace, flag)
	}
	return nil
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

func (s *Set) addTemplate(ctx context.Context, doc *yamlfile.Document) error {
	t, err := kinds.Template(doc)
	if err != nil {
		return err
	}
	if _, err := catalog.Complete(ctx, t); err != nil {
		return doc.Locate(err)
	}
	if first := s.Templates[t.Spec.VersionedRef]; first != nil && !reflect.DeepEqual(first.Spec, t.Spec) {
		return doc.Locate(problem.Field("spec.version", "template %s is given twice, with different contents", t.Spec.VersionedRef))
	}
	s.Templates[t.Spec.VersionedRef] = t
	return nil
}

func (s *Set) addPlatform(doc *yamlfile.Document) error {
	p, err := kinds.Platform(doc)
	if err != nil {
		return err
	}
	if first := s.Platforms[p.Spec.VersionedRef]; first != nil && !reflect.DeepEqual(first.Spec, p.Spec) {
		return doc.Locate(problem.Field("spec.version", "platform %s is given twice, with different contents", p.Spec.VersionedRef))
	}
	s.Platforms[p.Spec.VersionedRef] = p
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
	} else if f.registry != "" {
		platformErr = problem.New("--registry is for the charts in a platform's folder; add --platform FOLDER, or drop it")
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

// PlatformFolder is the folder of --platform, packed as a Platform.
type PlatformFolder struct {
	Loaded  *platform.Platform
	packed  *v1.Platform
	options platform.PublishOptions
}

// packFolder packs a loaded folder as a Platform. It pushes no chart; PushCharts does that.
func packFolder(
	ctx context.Context, admin *admincluster.Connector, p *platform.Platform, dir, registry string, purpose Purpose,
) (*PlatformFolder, error) {
	options := platform.PublishOptions{Registry: registry, Login: SourceLogin, DryRun: true}
	if purpose != ForRender {
		published, err := PublishedPlatform(ctx, admin, p.Ref())
		if err != nil {
			return nil, err
		}
		options.Published, options.Charts = published, chart.NewFetcher()
	}
	packed, err := p.Publish(ctx, options)
	if purpose == ForPlan && options.Published != nil && problem.Is(err) {
		// A folder that was edited since it was published can still be planned. The plan says that apply will refuse it.
		options.Published = nil
		packed, err = p.Publish(ctx, options)
	}
	if err == nil && purpose == ForApply {
		AnnotateCommit(ctx, packed, dir)
	}
	return &PlatformFolder{Loaded: p, packed: packed, options: options}, err
}

// IsPublished reports whether the admin cluster already has the folder's version.
func (f *PlatformFolder) IsPublished() bool { return f.options.Published != nil }

// PushCharts pushes the folder's own charts to --registry, and updates the Platform in the records' Sources to match.
func (f *PlatformFolder) PushCharts(ctx context.Context) error {
	options := f.options
	options.DryRun = false
	pushed, err := f.Loaded.Publish(ctx, options)
	if err == nil {
		f.packed.Spec = pushed.Spec
	}
	return err
}

// SourceLogin reads a chart source's login from the environment. A flag would show it to every user of the machine.
func SourceLogin(source string) (username, password string) {
	prefix := "SLIPWAY_SOURCE_" + strings.ToUpper(strings.ReplaceAll(source, "-", "_"))
	return os.Getenv(prefix + "_USERNAME"), os.Getenv(prefix + "_PASSWORD")
}
