package cluster

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/memo"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// loadTemplate returns the template that the record names: given, if set, or else the published one.
func loadTemplate(ctx context.Context, s *scope, given *v1.ClusterTemplate) (*v1.ClusterTemplate, error) {
	const field = "spec.template"
	want := *s.record.Spec.Template
	if given == nil {
		given = &v1.ClusterTemplate{}
		if err := s.admin.GetInto(ctx, object.NewRef(gvr.ClusterTemplate, "", want.ObjectName()), given); err != nil {
			return nil, explainUnpublished(ctx, s.admin, err, gvr.ClusterTemplate, want, field, "slipway template add")
		}
	}
	return given, checkUsable(s.record, field, want, given.Spec.VersionedRef, given.Spec.Namespaces)
}

// Platforms shares each published platform among the runs that use it, since a platform.Platform never changes.
type Platforms = memo.Cache[[sha256.Size]byte, *platform.Platform]

// NewPlatforms returns a cache of about 8 MiB of archives.
func NewPlatforms() *Platforms { return &Platforms{Limit: 8 << 20} }

// loadPlatform returns the platform that the record names, or nil if it names none.
func loadPlatform(ctx context.Context, s *scope, given *v1.Platform) (_ *platform.Platform, err error) {
	want := s.record.Spec.Platform
	if want == nil || given != nil {
		return openPlatform(ctx, nil, s.record, given)
	}
	published, err := cached(ctx, s.cache, s.admin, object.NewRef(gvr.Platform, "", want.ObjectName()), keepPlatform)
	if err != nil {
		return nil, explainUnpublished(ctx, s.admin, err, gvr.Platform, want.VersionedRef, "spec.platform", "slipway platform publish")
	}
	return openPlatform(ctx, s.platforms, s.record, published)
}

// openPlatform takes the platform from known, which may be nil.
func openPlatform(ctx context.Context, known *Platforms, record *v1.WorkloadCluster, packed *v1.Platform) (*platform.Platform, error) {
	if record.Spec.Platform == nil {
		return nil, nil
	}
	err := checkUsable(record, "spec.platform", record.Spec.Platform.VersionedRef, packed.Spec.VersionedRef, packed.Spec.Namespaces)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(slices.Concat([]byte(packed.Spec.String()+"\n"), packed.Spec.Archive))
	opened, err := known.Get(ctx, digest, func() (*platform.Platform, int, error) {
		opened, err := platform.Open(packed)
		return opened, len(packed.Spec.Archive) + 16<<10, err
	})
	if version := record.Spec.KubernetesVersion; err == nil && version != "" {
		err = opened.Supports(version)
	}
	return opened, err
}

func checkUsable(record *v1.WorkloadCluster, field string, want, got v1.VersionedRef, namespaces []string) error {
	if want != got {
		return problem.Field(field, "the record asks for %s, but the one given is %s; change either to match", want, got)
	}
	if len(namespaces) > 0 && !slices.Contains(namespaces, record.Namespace) {
		return problem.Field(field, "%s may be used only in the namespaces %s; use one of those, or another version",
			want, strings.Join(namespaces, ", "))
	}
	return nil
}

// explainUnpublished returns the error of reading a template or a platform, or a better one if that is absent.
func explainUnpublished(
	ctx context.Context, admin *object.Client, err error, kind schema.GroupVersionKind, want v1.VersionedRef, field, command string,
) error {
	if !object.IsAbsent(err) {
		return err
	}
	// The list only improves the message, so its failure does not matter.
	all, _ := admin.List(ctx, kind, "", "")
	var names, versions []string
	for _, o := range all {
		name, _, _ := unstructured.NestedString(o.Object, "spec", "name")
		version, _, _ := unstructured.NestedString(o.Object, "spec", "version")
		names = append(names, name)
		if name == want.Name {
			versions = append(versions, version)
		}
	}
	if len(versions) > 0 {
		return problem.Field(field, "%s %s is not published; use one of its versions (%s), or publish it with %q",
			kind.Kind, want, strings.Join(versions, ", "), command)
	}
	return problem.Field(field, "no %s is named %q; publish it with %q%s", kind.Kind, want.Name, command, problem.Suggest(want.Name, names))
}

// Render returns the admin cluster's objects for a record, and warnings, with no cluster to ask.
func Render(ctx context.Context, record *v1.WorkloadCluster, sources Sources) ([]*unstructured.Unstructured, []string, error) {
	record, err := effectiveOffline(record, sources.Channel)
	if err != nil || record.Spec.Template == nil {
		return nil, nil, err
	}
	desired, err := renderMachinesOffline(ctx, record, sources.Template)
	if err != nil {
		return nil, nil, err
	}
	return desired.Objects, desired.Warnings, nil
}

// RenderWorkload returns the workload cluster's objects for a record, and warnings, with no cluster to ask.
func RenderWorkload(ctx context.Context, record *v1.WorkloadCluster, sources Sources) ([]*unstructured.Unstructured, []string, error) {
	record, err := effectiveOffline(record, sources.Channel)
	if err != nil {
		return nil, nil, err
	}
	if record.Spec.Platform != nil && sources.Platform == nil {
		return nil, nil, problem.Field("spec.platform", "rendering asks no cluster, so it needs the files of %s; "+
			"give them with --platform DIR", record.Spec.Platform.VersionedRef)
	}
	opened, err := openPlatform(ctx, nil, record, sources.Platform)
	if err != nil {
		return nil, nil, err
	}
	var desired *capi.Desired
	var warnings []string
	if record.Spec.Template != nil {
		desired, err = renderMachinesOffline(ctx, record, sources.Template)
		if err != nil {
			warnings = append(warnings, "the cluster's CIDRs are unknown: "+err.Error())
		}
	}
	in := workload.Input{Record: record, ID: "offline", Platform: opened, Cluster: placeholderFacts(record, desired)}
	objects, more, err := workload.Render(ctx, in)
	return objects, append(warnings, more...), err
}

// effectiveOffline returns the effective record, with the versions in its channel's spec.
func effectiveOffline(record *v1.WorkloadCluster, channel *v1.Channel) (*v1.WorkloadCluster, error) {
	if !record.AwaitsChannel() {
		return record.Effective(), nil
	}
	if channel == nil || channel.Spec.Follows != nil {
		return nil, problem.Field("spec.channel", `rendering asks no cluster, so it needs the Channel %s, with versions of its own, `+
			`among the files; give it with -f, or use "slipway plan"`, record.ChannelKey())
	}
	joined, err := joinChannel(record, nil, v1.NewRevision(channel.Spec.Versions(), nil))
	return joined.Effective(), err
}

func renderMachinesOffline(ctx context.Context, record *v1.WorkloadCluster, template *v1.ClusterTemplate) (_ *capi.Desired, err error) {
	want := *record.Spec.Template
	if template == nil {
		template, err = builtin(ctx, want)
		if err != nil {
			return nil, err
		}
	}
	if err := checkUsable(record, "spec.template", want, template.Spec.VersionedRef, template.Spec.Namespaces); err != nil {
		return nil, err
	}
	return renderTemplate(ctx, capi.Input{Record: record, Template: template, Offline: len(record.Spec.VariablesFrom) > 0})
}

func builtin(ctx context.Context, want v1.VersionedRef) (*v1.ClusterTemplate, error) {
	all, err := catalog.Builtin(ctx)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, template := range all {
		if template.Spec.VersionedRef == want {
			return template, nil
		}
		known = append(known, template.Spec.String())
	}
	return nil, problem.Field("spec.template", "rendering asks no cluster, and %s is not built in (%s are); give it with --template FILE",
		want, strings.Join(known, ", "))
}
