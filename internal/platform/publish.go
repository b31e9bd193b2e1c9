package platform

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
)

// PublishOptions says where a platform's charts go and come from.
type PublishOptions struct {
	// Charts resolves versions. If it is nil, no registry is contacted, and the result is a draft for offline renders.
	Charts *chart.Fetcher
	// Registry, as oci://host/path, receives the charts that are kept in the folder. It overrides the source "local".
	Registry string
	// Mirrors gives sources, by name, other URLs. Clusters use them too.
	Mirrors map[string]string
	// PlainHTTP reaches Registry and Mirrors without TLS, which is the default only on loopback.
	PlainHTTP bool
	// PlainHTTPHosts are the registries of images that are reached without TLS, besides those on loopback.
	PlainHTTPHosts []string
	// Login gives a source the publisher's credentials, which are not stored. It may be nil.
	Login func(*chart.Source) error
	// Published is the stored object of this name and version, if any. Publish then refuses a changed folder before any push,
	// and returns Published for an unchanged one, even if newer charts now match its ranges.
	Published *v1.Platform
	// SkipLint lets Publish continue when a bundle does not render for a sample. That bundle's charts are then not locked.
	SkipLint bool
	// DryRun pushes nothing, and refuses a chart that Registry has with other content.
	DryRun bool
	// Unchecked, if set, is told of each check that a dry run leaves out because Registry does not answer.
	Unchecked func(sentence string)
}

// Publish locks the charts of a loaded platform, pushes those kept in its folder, and returns the object to store.
func (p *Platform) Publish(ctx context.Context, o PublishOptions) (*v1.Platform, error) {
	if p.packed == nil {
		return nil, fmt.Errorf("platform %s was not loaded from a folder", p.Ref())
	}
	stored := p.content
	stored.Lock = lock{Draft: o.Charts == nil, Local: p.Lock.Local}
	var err error
	stored.Flux, err = p.fluxText()
	if err != nil {
		return nil, err
	}
	stored.Lock.Sources, err = p.redirect(o)
	if err != nil {
		return nil, err
	}
	// Packing first refuses what is too large before any chart is pushed.
	draft, err := p.object(stored, nil)
	if err != nil || stored.Lock.Draft {
		return draft, err
	}
	bundles, _, err := p.renderSamples(ctx)
	if err != nil && !o.SkipLint {
		return nil, err
	}
	if err := p.checkLockFile(bundles); err != nil {
		return nil, err
	}
	if o.Published != nil {
		if err := refuseChange(o.Published, stored, p.lockFile); err != nil {
			return nil, err
		}
		return o.Published, p.pushCharts(ctx, o, stored.Lock.Sources, map[string]lockedChart{})
	}
	stored.Lock.Charts, err = p.resolveCharts(ctx, o, stored.Lock.Sources, bundles, p.lockFile)
	if err != nil {
		return nil, err
	}
	if err := p.pushCharts(ctx, o, stored.Lock.Sources, stored.Lock.Charts); err != nil {
		return nil, err
	}
	return p.object(stored, bundles)
}

// object packs the platform. samples are the renders that its list of steps is taken from.
func (p *Platform) object(stored content, samples []*Bundle) (*v1.Platform, error) {
	archive, err := stored.pack()
	if err != nil {
		return nil, err
	}
	var steps []v1.PlatformStep
	for _, bundle := range samples {
		for _, step := range bundle.Steps {
			listed := v1.PlatformStep{Bundle: bundle.Name, Name: step.Name, Optional: step.Optional}
			if step.Name != SetupStep && !slices.Contains(steps, listed) {
				steps = append(steps, listed)
			}
		}
	}
	return &v1.Platform{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.PlatformKind},
		ObjectMeta: metav1.ObjectMeta{Name: p.Ref().ObjectName()},
		Spec: v1.PlatformSpec{
			VersionedRef: p.Ref(), Description: p.config.Description, Bundles: p.Bundles(),
			DefaultBundle: p.config.DefaultBundle, Steps: steps,
			Namespaces: slices.Compact(slices.Sorted(slices.Values(p.config.Namespaces))),
			Kubernetes: p.config.Kubernetes, UpgradeFrom: p.config.UpgradeFrom, Archive: archive,
		},
	}, nil
}

// redirect applies the registry and the mirrors to the sources. It drops a source's CA and login if the host changes.
func (p *Platform) redirect(o PublishOptions) ([]source, error) {
	sources, urls := p.sources(), map[string]string{}
	maps.Copy(urls, o.Mirrors)
	if o.Registry != "" && len(p.packed) > 0 {
		urls[localSource] = o.Registry
	}
	for _, name := range slices.Sorted(maps.Keys(urls)) {
		i := indexOfSource(sources, name)
		if i < 0 {
			return nil, problem.New("platform.yaml has no source %q to mirror%s", name, problem.Suggest(name, sourceNames(sources)))
		}
		if err := checkSourceURL(name, urls[name]); err != nil {
			return nil, problem.New("the URL for source %q %v", name, err)
		}
		if hostOf(sources[i].URL) != hostOf(urls[name]) {
			sources[i] = source{Name: name}
		}
		sources[i].URL = urls[name]
		plainHTTP := sources[i].PlainHTTP || o.PlainHTTP || isLoopback(urls[name]) && sources[i].CA == ""
		sources[i].PlainHTTP = plainHTTP && sources[i].chartSource().IsOCI()
	}
	if i := indexOfSource(sources, localSource); o.Charts != nil && i >= 0 && sources[i].URL == draftRegistry {
		return nil, problem.New("the folder holds charts, which need a registry; pass --registry oci://host/path, "+
			"or add a source named %q to platform.yaml; the sandbox's host is $(slipway sandbox status -o registry)", localSource)
	}
	return sources, nil
}

func isLoopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && ip.IsLoopback()
}

// refuseChange refuses content that differs from the published version. It ignores the chart versions that Publish resolves.
func refuseChange(published *v1.Platform, next content, file *lockFile) error {
	before, err := unpack(published.Spec.Archive)
	if err != nil {
		return problem.New("platform %s: %v", published.Spec.VersionedRef, err)
	}
	changed := differing(before.Files, next.Files)
	for _, name := range differing(before.Lock.Local, next.Lock.Local) {
		changed = append(changed, "chart "+name)
	}
	if file.differsFrom(before.Lock) {
		changed = append(changed, LockFile)
	}
	if len(changed) == 0 && len(next.Lock.Sources) > 0 && !reflect.DeepEqual(before.Lock.Sources, next.Lock.Sources) {
		changed = append(changed, "the registry or a mirror")
	}
	if len(changed) > 0 {
		return problem.New("platform %s is already published, and cannot change (%s); raise the version in platform.yaml",
			published.Spec.VersionedRef, summarize(changed))
	}
	return nil
}

// differing returns the sorted keys that are in only one of two maps, or whose values differ.
func differing[V comparable](a, b map[string]V) []string {
	return slices.DeleteFunc(sets.List(sets.KeySet(a).Union(sets.KeySet(b))), func(key string) bool {
		_, inA := a[key]
		_, inB := b[key]
		return inA == inB && a[key] == b[key]
	})
}

func (o PublishOptions) withLogin(sources []source, name string) (reached chart.Source, err error) {
	reached = sources[indexOfSource(sources, name)].chartSource()
	if o.Login != nil {
		err = o.Login(&reached)
	}
	return reached, err
}

// ImageRegistry returns a registry of images, given as HOST or HOST/PATH, with the user's Docker login.
func (o PublishOptions) ImageRegistry(location string) chart.Source {
	return chart.Source{URL: "oci://" + location, PlainHTTP: slices.Contains(o.PlainHTTPHosts, location) || isLoopback("oci://"+location), DockerLogin: true}
}

// resolveCharts resolves the version and digest of every chart that the bundles use, except for the folder's own. A chart
// that is in file, which may be nil, must still be served as that says.
func (p *Platform) resolveCharts(
	ctx context.Context, o PublishOptions, sources []source, bundles []*Bundle, file *lockFile,
) (map[string]lockedChart, error) {
	locked, failedSources := map[string]lockedChart{}, map[string]bool{}
	var failures []error
	for _, bundle := range bundles {
		for _, step := range bundle.Steps {
			if step.Release == nil {
				continue
			}
			ref, key := step.Release.Chart, lockKey(step.Release.Chart)
			if _, done := locked[key]; done || failedSources[ref.Source.Name] || p.isLocal(ref) {
				continue
			}
			ref, _ = file.apply(ref)
			resolved, err := p.resolveChart(ctx, o, sources, ref)
			if err != nil {
				failures = append(failures, fmt.Errorf("bundles/%s.yaml: release %q: %w", bundle.Name, step.Name, err))
				// A repository that is down would fail each of its charts in turn, slowly.
				failedSources[ref.Source.Name] = !problem.Is(err)
			}
			locked[key] = lockedChart{Version: resolved.Version, Digest: resolved.Digest}
		}
	}
	return locked, errors.Join(failures...)
}

// resolveChart also checks the signature that the chart's source asks for.
func (p *Platform) resolveChart(ctx context.Context, o PublishOptions, sources []source, ref chart.Ref) (_ chart.Ref, err error) {
	if ref.Source, err = o.withLogin(sources, ref.Source.Name); err != nil {
		return ref, err
	}
	if ref, err = o.Charts.Resolve(ctx, ref); err != nil {
		return ref, err
	}
	return ref, p.verifyInRegistry(ctx, ref)
}

func (p *Platform) isLocal(ref chart.Ref) bool {
	local, inFolder := p.Lock.Local[ref.Name]
	return inFolder && ref.Source.Name == localSource && ref.Version == local.Version && ref.Digest == ""
}

func (p *Platform) pushCharts(ctx context.Context, o PublishOptions, sources []source, locked map[string]lockedChart) error {
	push := chart.Push
	if o.DryRun {
		push = chart.DryRunPush
	}
	for _, name := range slices.Sorted(maps.Keys(p.packed)) {
		registry, err := o.withLogin(sources, localSource)
		if err != nil {
			return err
		}
		pushed, err := push(ctx, registry, p.packed[name])
		if o.DryRun && err != nil && !problem.Is(err) && ctx.Err() == nil {
			if o.Unchecked != nil {
				o.Unchecked(fmt.Sprintf("the registry is not checked for other content under the charts' versions: %v", err))
			}
			push = chart.RefOf // It computes the same reference, and contacts no registry.
			pushed, err = push(ctx, registry, p.packed[name])
		}
		if err != nil {
			return fmt.Errorf("push chart %s: %w", name, err)
		}
		version := p.Lock.Local[name].Version
		locked[lockKey(chart.Ref{Source: registry, Name: name, Version: version})] = lockedChart{Version: version, Digest: pushed.Digest}
	}
	return nil
}

// ChartArchive returns one of the folder's own charts, packed, or nil. A plan loads it before it is pushed.
func (p *Platform) ChartArchive(name string) []byte { return p.packed[name] }

// ChartArchives returns all of the folder's own charts, packed, by name.
func (p *Platform) ChartArchives() map[string][]byte { return maps.Clone(p.packed) }
