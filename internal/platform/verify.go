package platform

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	blobs "oras.land/oras-go/v2/content"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/signature"
)

// policyOf returns nil for a source whose charts need no signature. A mirror has the policy of the source that it replaces.
func (p *Platform) policyOf(name string) *signature.Policy {
	if i := indexOfSource(p.config.Sources, name); i >= 0 {
		return p.config.Sources[i].Verify
	}
	return nil
}

// VerifyChart returns a problem unless a locked chart has, among what is attached to it, the signature that its source asks for.
func (p *Platform) VerifyChart(ctx context.Context, locked chart.Ref, from blobs.Fetcher, attached []signature.Attached) error {
	policy := p.policyOf(locked.Source.Name)
	if policy == nil {
		return nil
	}
	if err := policy.Verify(ctx, p.Files, from, digest.Digest(locked.Digest), attached); err != nil {
		return fmt.Errorf("chart %s: %w", locked, err)
	}
	return nil
}

// verifyInRegistry is VerifyChart with the signatures that the chart's own registry has.
func (p *Platform) verifyInRegistry(ctx context.Context, locked chart.Ref) error {
	if p.policyOf(locked.Source.Name) == nil {
		return nil
	}
	repo, err := chart.OpenRepository(locked.Source, locked.Name)
	if err != nil {
		return fmt.Errorf("verifying chart %s: %w", locked, err)
	}
	var attached []signature.Attached
	subject, err := repo.Resolve(ctx, locked.Digest)
	if err == nil {
		attached, err = signature.Find(ctx, repo.Repository, subject)
	}
	if err != nil {
		return fmt.Errorf("chart %s: %w", locked, repo.Explain(err))
	}
	return p.VerifyChart(ctx, locked, repo, attached)
}

// LockedCharts returns every chart that a published platform has locked, with the options' logins.
func (p *Platform) LockedCharts(o PublishOptions) (charts []chart.Ref, _ error) {
	var failures []error
	for _, key := range slices.Sorted(maps.Keys(p.Lock.Charts)) {
		sourceName, rest, _ := strings.Cut(key, "/")
		name, _, _ := strings.Cut(rest, " ")
		if indexOfSource(p.sources(), sourceName) < 0 {
			return nil, fmt.Errorf("platform %s is damaged: it locks a chart of the unknown source %q", p.Ref(), sourceName)
		}
		source, err := o.withLogin(p.sources(), sourceName)
		charts = append(charts, chart.Ref{Source: source, Name: name, Version: p.Lock.Charts[key].Version, Digest: p.Lock.Charts[key].Digest})
		failures = append(failures, err)
	}
	return charts, errors.Join(distinct(failures...)...)
}
