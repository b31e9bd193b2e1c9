//go:build linux

// Package providers tests Slipway against providers' own webhooks and controllers. "make test-providers" runs it on a sandbox of
// its own, in a network namespace that has only loopback.
package providers

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/test/harness"
)

// waitTimeout bounds every command and wait. It is far more than any needs, so that a busy machine fails no test.
const waitTimeout = 10 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv("SLIPWAY_TEST_PROVIDERS") == "" {
		fmt.Println(`These tests need providers' own programs; "make test-providers" runs them.`)
		return
	}
	links, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(links, func(link net.Interface) bool { return link.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		fmt.Println("A provider could reach a cloud from here; run the tests under hack/on-loopback.sh.")
		os.Exit(1)
	}
	log.SetLogger(logr.Discard())
	m.Run()
	stopPrograms()
}

// team works in one namespace of the admin cluster, on the cluster "shop".
type team struct {
	*testing.T
	namespace string
	admin     client.Client
}

func newTeam(t *testing.T, namespace string) team {
	admin, err := client.New(harness.Admin(t), client.Options{})
	require.NoError(t, err)
	return team{t, namespace, client.NewNamespacedClient(admin, namespace)}
}

// try runs slipway, and returns its output. A command that fails has its messages in the error.
func (u team) try(stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, harness.Slipway(u), append(args, "-n", u.namespace, "--kubeconfig", harness.AdminKubeconfig(u))...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("slipway %s: %w\n%s%s", strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (u team) slipway(stdin string, args ...string) string {
	u.Helper()
	out, err := u.try(stdin, args...)
	require.NoError(u, err)
	return out
}

// requireSettled checks that a plan shows no change, and that another apply writes nothing in the namespace.
func (u team) requireSettled(record document, flags ...string) {
	u.Helper()
	writes := func() []harness.Write {
		return slices.DeleteFunc(harness.Writes(u, "", ""), func(w harness.Write) bool {
			return w.Namespace != u.namespace || w.Resource == "events" || strings.HasPrefix(w.Resource, "workloadclusters")
		})
	}
	before := writes()
	// With --no-wait, old templates are left for a run that has waited for the machines.
	require.Regexp(u, `no changes|: 0 to create, 0 to update, \d+ to delete; 0 machines replaced`, u.slipway(record.String(), "plan", "-f", "-"))
	u.slipway(record.String(), append([]string{"apply", "-f", "-"}, flags...)...)
	require.Equal(u, before, writes())
}

func (u team) list(apiVersion, kind string) []unstructured.Unstructured {
	u.Helper()
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
	require.NoError(u, u.admin.List(u.Context(), list))
	return list.Items
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 2*time.Minute, 250*time.Millisecond)
}

// document is a record or a template's settings.
type document map[string]any

func parse(t *testing.T, format string, a ...any) (d document) {
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, format, a...), &d))
	return d
}

func read(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func example(t *testing.T, path string) document {
	return parse(t, "%s", read(t, harness.Root(t), "examples", path))
}

func (d document) String() string {
	text, _ := yaml.Marshal(d) // It came from YAML.
	return string(text)
}

func (d document) get(path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(d, strings.Split(path, ".")...)
	return value
}

// set gives a field a value in YAML.
func (d document) set(t *testing.T, path, format string, a ...any) {
	require.NoError(t, unstructured.SetNestedField(d, parse(t, "value: "+format, a...)["value"], strings.Split(path, ".")...))
}

// patch adds a merge patch to a template's settings.
func (d document) patch(kind, when, merge string) {
	patches, _ := d.get("spec.patches").([]any)
	d["spec"].(map[string]any)["patches"] = append(patches, map[string]any{"target": map[string]any{"kind": kind}, "when": when, "merge": merge})
}

// addTemplate publishes templates of the corpus with settings, under the name of the team's namespace.
func (u team) addTemplate(settings document, files ...string) {
	u.Helper()
	settings.set(u.T, "spec.name", "%s", u.namespace)
	args := []string{"template", "add", u.namespace, "--with", "-"}
	for _, file := range files {
		args = append(args, "--from", filepath.Join(harness.Corpus(u), "providers", file))
	}
	u.slipway(settings.String(), args...)
}
