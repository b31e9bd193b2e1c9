package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/base/graph"
)

const (
	platformWorkload = "platform"
	tenfoldWorkload  = "tenfold"
	chartsWorkload   = "charts"

	smallChart = "demo-app"
	namespace  = "bench"
)

// release is written as a step of a bundle.
type release struct {
	Name      string         `json:"name"`
	Chart     string         `json:"chart"`
	Namespace string         `json:"namespace"`
	DependsOn []string       `json:"dependsOn,omitempty"`
	Values    map[string]any `json:"values,omitempty"`
}

// workload is what every contender must install.
type workload struct {
	name     string
	releases []release
	// charts holds each chart's folder by its name.
	charts map[string]string
	// needsNetwork keeps the nodes from being ready until one of the releases brings a network.
	needsNetwork bool
}

func loadWorkloads(corpus string) (map[string]*workload, error) {
	bundle, err := os.ReadFile(filepath.Join(corpus, "bundles", "cozystack", "newest", "paas-full.yaml"))
	if err != nil {
		return nil, fmt.Errorf("SLIPWAY_CORPUS must name the corpus, which holds the workload: %w", err)
	}
	releases, err := graphOf(bundle)
	if err != nil {
		return nil, fmt.Errorf("paas-full.yaml: %w", err)
	}
	small := map[string]string{smallChart: filepath.Join("examples", "platforms", "demo", "charts", "app")}
	actual := &workload{name: chartsWorkload, charts: map[string]string{}, needsNetwork: true, releases: []release{
		{Name: "cilium", Chart: "cilium", Namespace: "kube-system"},
		{Name: "metrics-server", Chart: "metrics-server", Namespace: "kube-system", DependsOn: []string{"cilium"}},
		{
			Name: "cert-manager", Chart: "cert-manager", Namespace: "cert-manager", DependsOn: []string{"cilium"},
			Values: map[string]any{"crds": map[string]any{"enabled": true}},
		},
	}}
	for _, r := range actual.releases {
		actual.charts[r.Chart] = filepath.Join(corpus, "charts", r.Chart)
	}
	return map[string]*workload{
		platformWorkload: {name: platformWorkload, charts: small, releases: releases},
		tenfoldWorkload:  {name: tenfoldWorkload, charts: small, releases: copies(releases, 10)},
		chartsWorkload:   actual,
	}, nil
}

var (
	actionLine   = regexp.MustCompile(`(?m)^\s*\{\{.*\}\}\s*$`)
	inlineAction = regexp.MustCompile(`\{\{.*\}\}`)
)

// graphOf takes the names and dependencies from a Cozystack bundle, without its optional and Keycloak releases, and
// makes each release the small chart. No name is templated, so the template's actions are just dropped.
func graphOf(bundle []byte) (releases []release, err error) {
	var parsed struct {
		Releases []struct {
			Name      string   `json:"name"`
			DependsOn []string `json:"dependsOn"`
			Optional  bool     `json:"optional"`
		} `json:"releases"`
	}
	if err := yaml.Unmarshal(inlineAction.ReplaceAll(actionLine.ReplaceAll(bundle, nil), []byte("x")), &parsed); err != nil {
		return nil, err
	}
	dropped := map[string]bool{}
	for _, r := range parsed.Releases {
		dropped[r.Name] = r.Optional || strings.HasPrefix(r.Name, "keycloak")
	}
	for _, r := range parsed.Releases {
		if !dropped[r.Name] {
			after := slices.DeleteFunc(r.DependsOn, func(name string) bool { return dropped[name] })
			releases = append(releases, release{Name: r.Name, Chart: smallChart, Namespace: namespace, DependsOn: after})
		}
	}
	return releases, graph.Check(stepsOf(releases, nil))
}

// copies returns n graphs side by side, so that the whole is wider and no deeper.
func copies(releases []release, n int) (all []release) {
	for i := range n {
		rename := func(name string) string { return fmt.Sprintf("%s-%d", name, i) }
		for _, r := range releases {
			renamed := release{Name: rename(r.Name), Chart: r.Chart, Namespace: r.Namespace, Values: r.Values}
			for _, name := range r.DependsOn {
				renamed.DependsOn = append(renamed.DependsOn, rename(name))
			}
			all = append(all, renamed)
		}
	}
	return all
}

// An order installs each release once those that it depends on are ready.
type order func(ctx context.Context, releases []release, install func(context.Context, release) error) error

func inParallel(ctx context.Context, releases []release, install func(context.Context, release) error) error {
	return graph.Run(ctx, stepsOf(releases, install))
}

func inSequence(ctx context.Context, releases []release, install func(context.Context, release) error) error {
	for _, name := range slices.Concat(graph.Levels(stepsOf(releases, nil))...) {
		i := slices.IndexFunc(releases, func(r release) bool { return r.Name == name })
		if err := install(ctx, releases[i]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func stepsOf(releases []release, install func(context.Context, release) error) (steps []graph.Step) {
	for _, r := range releases {
		steps = append(steps, graph.Step{Name: r.Name, DependsOn: r.DependsOn, Run: func(ctx context.Context) error { return install(ctx, r) }})
	}
	return steps
}
