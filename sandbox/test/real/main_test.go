// Package real tests Slipway on machines that kubeadm boots. "make test-real" runs it on a sandbox of its own.
package real

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/sandbox/internal/image"
	"slipway.dev/slipway/test/harness"
)

// waitTimeout bounds every command and wait. It is far more than any needs, so that a busy machine fails no test.
const waitTimeout = 15 * time.Minute

const busybox = "public.sandbox.invalid/busybox:1"

func TestMain(m *testing.M) {
	if os.Getenv("SLIPWAY_TEST_REAL") == "" {
		fmt.Println(`These tests need real machines; "make test-real" runs them.`)
		return
	}
	m.Run()
}

// run returns a command's output. A command that fails has its messages in the error.
func run(ctx context.Context, env []string, stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), strings.NewReader(stdin), &stdout, &stderr
	if os.Getenv("SLIPWAY_TEST_REAL") == "verbose" && program == "slipway" {
		cmd.Stderr = io.MultiWriter(&stderr, os.Stderr)
	}
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return stdout.String(), nil
}

// sandbox runs one of the sandbox's commands, which must succeed.
func sandbox(t *testing.T, args ...string) string {
	t.Helper()
	out, err := run(context.Background(), nil, "", "slipway", append([]string{"sandbox"}, args...)...)
	require.NoError(t, err)
	return strings.TrimSpace(out)
}

// built returns the path of something that "make test-real" has built.
func built(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(harness.Root(t), "bin", name)
	require.FileExists(t, path)
	return path
}

// loadProgram loads an image with only one static program in it.
func loadProgram(t *testing.T, imageName, program string) {
	t.Helper()
	base, err := image.FromRoot(t.TempDir())
	require.NoError(t, err)
	packed, err := image.WithProgram(base, filepath.Base(program), program)
	require.NoError(t, err)
	tag, err := name.NewTag(imageName)
	require.NoError(t, err)
	archive := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, tarball.WriteToFile(archive, tag, packed))
	require.Equal(t, imageName, sandbox(t, "image", "load", archive))
}

// publish publishes a version of a platform that has the charts of examples/platforms/real and of testdata. The bundle
// follows the release of the network, and files replace or add others.
func (a admin) publish(platform, version, bundle string, files map[string]string) {
	a.t.Helper()
	dir := a.t.TempDir()
	for _, charts := range []string{filepath.Join(harness.Root(a.t), "examples", "platforms", "real", "charts"), "testdata"} {
		require.NoError(a.t, os.CopyFS(filepath.Join(dir, "charts"), os.DirFS(charts)))
	}
	write := func(name, text string) {
		require.NoError(a.t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(a.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	for name, text := range files {
		write(name, text)
	}
	write("platform.yaml", fmt.Sprintf("name: %s\nversion: %s\n%s", platform, version, files["platform.yaml"]))
	write("bundles/full.yaml", "releases:\n  - {name: network, chart: real-network, namespace: network, privileged: true, bootstrap: true}"+bundle)
	a.slipway("platform", "publish", dir, "--registry", "oci://"+harness.Registry(a.t)+"/"+platform)
}

// storefront is a release of two web servers from a private image, with a Helm test and a disruption budget.
func storefront(values string) string {
	return `
  - name: storefront
    chart: real-web
    namespace: shop
    dependsOn: [network]
    test: {enable: true}
    values: {imagePullSecrets: [sandbox-registry], ` + values + "}\n"
}

// record is a cluster with one control plane machine, whose platform has the cluster's name.
type record struct {
	name, kubernetes, platform string
	workers                    int
	delivery                   string
}

func newRecord(prefix string) record {
	return record{name: harness.Name(prefix), kubernetes: "v1.34.3", platform: "1.0.0", workers: 1, delivery: "Direct"}
}

func (r record) String() string {
	return fmt.Sprintf(`apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: %[1]s, namespace: default, labels: {fleet: %[1]s}}
spec:
  template: {name: local-real, version: 1.0.0}
  kubernetesVersion: %s
  controlPlane: {replicas: 1}
  nodePools: [{name: general, replicas: %d}]
  platform: {name: %[1]s, version: %[4]s, delivery: %s}
  imagePullSecrets: [{name: sandbox-registry}]
`, r.name, r.kubernetes, r.workers, r.platform, r.delivery)
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, waitTimeout, time.Second)
}
