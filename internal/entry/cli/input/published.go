package input

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// PublishedTemplates lists the admin cluster's templates by name, with the oldest version first.
func PublishedTemplates(ctx context.Context, admin *admincluster.Connector) ([]*v1.ClusterTemplate, error) {
	all, err := admincluster.List[v1.ClusterTemplate](ctx, admin, gvr.ClusterTemplate, "")
	slices.SortFunc(all, func(x, y *v1.ClusterTemplate) int { return byNameAndVersion(x.Spec.VersionedRef, y.Spec.VersionedRef) })
	return all, err
}

// PublishedPlatforms lists the admin cluster's platforms by name, with the oldest version first.
func PublishedPlatforms(ctx context.Context, admin *admincluster.Connector) ([]*v1.Platform, error) {
	all, err := admincluster.List[v1.Platform](ctx, admin, gvr.Platform, "")
	slices.SortFunc(all, func(x, y *v1.Platform) int { return byNameAndVersion(x.Spec.VersionedRef, y.Spec.VersionedRef) })
	return all, err
}

func byNameAndVersion(x, y v1.VersionedRef) int {
	order := 0
	if version, err := utilversion.ParseSemantic(x.Version); err == nil {
		order, _ = version.Compare(y.Version) // The CRDs admit only semantic versions.
	}
	return cmp.Or(cmp.Compare(x.Name, y.Name), order)
}

// PublishedPlatform returns nil for a version that the admin cluster does not have.
func PublishedPlatform(ctx context.Context, admin *admincluster.Connector, ref v1.VersionedRef) (*v1.Platform, error) {
	conn, err := admin.Connect(ctx)
	if err != nil {
		return nil, err
	}
	stored := &v1.Platform{}
	err = conn.Client.GetInto(ctx, object.NewRef(gvr.Platform, "", ref.ObjectName()), stored)
	if err != nil {
		return nil, object.IgnoreAbsent(err)
	}
	return stored, nil
}

// FindPlatform resolves a folder or NAME@VERSION.
func FindPlatform(ctx context.Context, admin *admincluster.Connector, argument string) (*platform.Platform, error) {
	found, _, err := FindPlatformVersion(ctx, admin, argument)
	return found, err
}

// FindPlatformVersion is FindPlatform, and also returns the stored object, which is nil for a folder.
func FindPlatformVersion(ctx context.Context, admin *admincluster.Connector, argument string) (*platform.Platform, *v1.Platform, error) {
	ref, versioned := parseRef(argument)
	if _, err := os.Stat(argument); err == nil || !versioned || strings.Contains(argument, "/") {
		loaded, err := platform.Load(argument)
		return loaded, nil, err
	}
	stored, err := PublishedPlatform(ctx, admin, ref)
	if err != nil {
		return nil, nil, err
	}
	if stored == nil {
		return nil, nil, problem.New(`platform %s is not published; see "slipway platform list"`, ref)
	}
	opened, err := platform.Open(stored)
	return opened, stored, err
}

// FindTemplate resolves a file, NAME@VERSION, or NAME for its newest version. A built-in template needs no admin cluster.
func FindTemplate(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, argument string) (*v1.ClusterTemplate, error) {
	ref, _ := parseRef(argument)
	if argument == "-" || strings.ContainsRune(argument, os.PathSeparator) || filepath.Ext(ref.Name) != "" {
		return loadTemplate(ctx, streams.In, argument)
	}
	builtin, err := catalog.Builtin(ctx)
	if err != nil {
		return nil, err
	}
	published, listErr := PublishedTemplates(ctx, admin)
	var names, versions []string
	for _, t := range slices.Backward(slices.Concat(builtin, published)) {
		if t.Spec.Name == ref.Name && (ref.Version == "" || ref.Version == t.Spec.Version) {
			// A template that was applied with kubectl may not list all of its variables.
			completed := t.DeepCopy()
			if _, err := catalog.Complete(ctx, completed); err != nil {
				streams.Warn(err.Error())
				return t, nil
			}
			return completed, nil
		}
		names = append(names, t.Spec.Name)
		if t.Spec.Name == ref.Name {
			versions = append(versions, t.Spec.Version)
		}
	}
	suggestion := problem.Suggest(ref.Name, names)
	switch {
	case listErr != nil && suggestion == "":
		return nil, listErr
	case len(versions) > 0:
		return nil, problem.New("template %s has no version %s, only %s", ref.Name, ref.Version, strings.Join(slices.Compact(versions), ", "))
	}
	return nil, problem.New("there is no template %q%s", ref.Name, cmp.Or(suggestion, `; "slipway template list" shows them all`))
}

// parseRef splits NAME@VERSION. As in files, the version may start with a v.
func parseRef(argument string) (ref v1.VersionedRef, versioned bool) {
	name, version, versioned := strings.Cut(argument, "@")
	return v1.VersionedRef{Name: name, Version: strings.TrimPrefix(version, "v")}, versioned
}
