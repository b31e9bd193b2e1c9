//go:build linux

package providers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/sandbox/internal/capi"
	"slipway.dev/slipway/sandbox/internal/manifest"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/test/harness"
)

// The network namespace is the tests' own, so every port is free.
const (
	vcsimPort = 8989
	motoPort  = 5000
)

// program is a provider. A manager's controllers see only the namespace of the provider's name, and its webhooks see all.
type program struct {
	module, crds, webhooks string
	port                   int
	args, env              []string
}

var programs = map[string]program{
	"aws": {
		module: "sigs.k8s.io/cluster-api-provider-aws/v2", crds: "config/crd/bases", webhooks: "config/webhook", port: 9441,
		args: []string{"--namespace=aws", "--health-addr=0", "--diagnostics-address=0", "--wait-infra-period=5s",
			"--feature-gates=ROSA=true,BootstrapFormatIgnition=true,EKSEnableIAM=true"},
		env: []string{fmt.Sprint("AWS_ENDPOINT_URL=http://127.0.0.1:", motoPort), "AWS_EC2_METADATA_DISABLED=true",
			"AWS_ACCESS_KEY_ID=made-up", "AWS_SECRET_ACCESS_KEY=made-up"},
	},
	"azure": {module: "sigs.k8s.io/cluster-api-provider-azure", crds: "config/crd/bases", webhooks: "config/webhook", port: 9442},
	"oci":   {module: "github.com/oracle/cluster-api-provider-oci", crds: "config/crd/bases", webhooks: "config/webhook", port: 9443},
	"vsphere": {
		module: "sigs.k8s.io/cluster-api-provider-vsphere", crds: "config/default/crd/bases", webhooks: "config/govmomi/webhook", port: 9444,
		args: []string{"--namespace=vsphere", "--leader-elect=false", "--health-addr=0", "--diagnostics-address=0",
			"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields"},
	},
}

var (
	mu      sync.Mutex
	started = map[string]*exec.Cmd{}
)

// logOf returns the file with a program's output, which is kept for whoever must find out why a test failed.
func logOf(t *testing.T, name string) string { return built(t, name+".log") }

func built(t *testing.T, name string) string {
	return filepath.Join(harness.Root(t), "bin", "providers", name)
}

// serve runs a program until all tests have ended, and returns when its port is open. It gets none of the user's environment.
func serve(t *testing.T, path string, port int, env []string, args ...string) {
	output, err := os.Create(logOf(t, filepath.Base(path)))
	require.NoError(t, err)
	defer output.Close()
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(env, "HOME="+os.Getenv("SLIPWAY_SANDBOX_DIR")), output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	started[filepath.Base(path)] = cmd
	eventually(t, func(c *assert.CollectT) {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		require.NoError(c, err, "see %s", output.Name())
		_ = conn.Close()
	})
}

func stopPrograms() {
	for _, cmd := range started {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// simulate starts a simulator of a cloud, unless it runs.
func simulate(t *testing.T, path string, port int, env []string, args ...string) {
	mu.Lock()
	defer mu.Unlock()
	if started[filepath.Base(path)] == nil {
		serve(t, path, port, env, args...)
	}
}

// install gives the admin cluster a provider's CRDs and webhooks from its module, and starts it, unless it runs.
func install(t *testing.T, name string) {
	mu.Lock()
	defer mu.Unlock()
	if started[name] != nil {
		return
	}
	p := programs[name]
	dir, err := exec.Command("go", "-C", filepath.Join("programs", name), "list", "-m", "-f", "{{.Dir}}", p.module).Output()
	require.NoError(t, err)
	source := os.DirFS(strings.TrimSpace(string(dir)))
	objects, err := manifest.Read(source, p.crds+"/*.yaml")
	require.NoError(t, err)
	webhooks, err := manifest.Read(source, p.webhooks+"/manifests.yaml")
	require.NoError(t, err)
	objects = append(objects, webhooks...)

	ca, err := pki.NewCA(name)
	require.NoError(t, err)
	serving, err := ca.Server()
	require.NoError(t, err)
	certs := filepath.Join(os.Getenv("SLIPWAY_SANDBOX_DIR"), name)
	require.NoError(t, os.Mkdir(certs, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(certs, "tls.crt"), serving.Cert, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(certs, "tls.key"), serving.Key, 0o600))
	contracts := map[string]string{}
	for key, value := range parse(t, "%s", read(t, harness.Corpus(t), "providers", name, "contract-labels.yaml")) {
		contracts[key] = value.(string)
	}
	for _, o := range objects {
		require.NoError(t, capi.Localize(o, name, contracts, fmt.Sprint("127.0.0.1:", p.port), ca.Cert))
		if p.args == nil { // A program that has only webhooks has only the stored version of each kind.
			unstructured.RemoveNestedField(o.Object, "spec", "conversion")
		}
	}
	require.NoError(t, manifest.Create(t.Context(), harness.Admin(t), objects))
	serve(t, built(t, name), p.port, append(p.env, "KUBECONFIG="+harness.AdminKubeconfig(t)),
		append(p.args, fmt.Sprint("--webhook-port=", p.port), "--webhook-cert-dir="+certs)...)
}
