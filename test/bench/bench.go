package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/test/harness"
)

// bench is what all runs share.
type bench struct {
	slipway, helm string
	work          string
	// id keeps this benchmark's platforms and charts apart from an earlier one's in the same sandbox.
	id        string
	sandbox   struct{ Kubeconfig, Registry, Flux string }
	workloads map[string]*workload
	published map[string]bool
}

func newBench(ctx context.Context, slipway, work string) (*bench, error) {
	b := &bench{slipway: slipway, id: harness.Name("bench"), published: map[string]bool{}}
	b.work = filepath.Join(work, b.id)
	b.helm, _ = exec.LookPath("helm")
	var err error
	b.workloads, err = loadWorkloads(os.Getenv("SLIPWAY_CORPUS"))
	if err != nil {
		return nil, err
	}
	status, _, err := execute(exec.CommandContext(ctx, slipway, "sandbox", "status", "-o", "json"))
	if err != nil {
		return nil, err
	}
	return b, json.Unmarshal(status, &b.sandbox)
}

// command is slipway, pointed at the sandbox's admin cluster.
func (b *bench) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, b.slipway, append(args, "--kubeconfig", b.sandbox.Kubeconfig)...)
}

func (b *bench) registry() string            { return "oci://" + b.sandbox.Registry + "/" + b.id }
func (b *bench) platform(w *workload) string { return b.id + "-" + w.name }
func (b *bench) archive(name string) string  { return filepath.Join(b.work, name+".tgz") }

// publish puts a workload where each contender finds it: a Platform, charts in the registry, and archives on disk.
func (b *bench) publish(ctx context.Context, w *workload) error {
	if b.published[w.name] {
		return nil
	}
	dir := filepath.Join(b.work, w.name)
	bundle, err := yaml.Marshal(map[string]any{"releases": w.releases})
	if err != nil {
		return err
	}
	files := map[string][]byte{
		filepath.Join(dir, "platform.yaml"):        fmt.Appendf(nil, "name: %s\nversion: 1.0.0\n", b.platform(w)),
		filepath.Join(dir, "bundles", "full.yaml"): bundle,
		// This bundle installs Slipway's Flux and no release.
		filepath.Join(dir, "bundles", "bare.yaml"): []byte("waits: [{name: default, namespace: default}]\n"),
	}
	for name, folder := range w.charts {
		if err := os.CopyFS(filepath.Join(dir, "charts", name), os.DirFS(folder)); err != nil {
			return err
		}
		files[b.archive(name)], _, _, err = chart.Pack(os.DirFS(folder))
		if err != nil {
			return err
		}
	}
	for path, data := range files {
		if err := writeFile(path, data); err != nil {
			return err
		}
	}
	_, _, err = execute(b.command(ctx, "platform", "publish", dir, "--registry", b.registry()))
	b.published[w.name] = err == nil
	return err
}

// machine says where and on what the figures were measured.
type machine struct {
	Cores    int    `json:"cores"`
	CPU      string `json:"cpu,omitempty"`
	Helm     string `json:"helm,omitempty"`
	Releases int    `json:"releases"`
	Levels   int    `json:"levels"`
}

func (b *bench) describe(ctx context.Context) machine {
	releases := b.workloads[platformWorkload].releases
	m := machine{
		Cores: runtime.NumCPU(), CPU: procField("/proc/cpuinfo", "model name"),
		Releases: len(releases), Levels: len(graph.Levels(stepsOf(releases, nil))),
	}
	if b.helm != "" {
		version, _, _ := execute(exec.CommandContext(ctx, b.helm, "version", "--template", "{{.Version}}"))
		m.Helm = string(version)
	}
	return m
}

// procField returns the value of a "name: value" line, or "" on a system that has no such file.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	if match := regexp.MustCompile(`(?m)^` + name + `\s*:(.*)$`).FindSubmatch(text); match != nil {
		return strings.TrimSpace(string(match[1]))
	}
	return ""
}
