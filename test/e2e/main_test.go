// Package e2e drives the built slipway binary against the sandbox.
package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// waitTimeout bounds every command and wait. It is far more than any needs, so that a busy machine fails no test.
const waitTimeout = 5 * time.Minute

// team is a user with a namespace of their own on an admin cluster.
type team struct {
	t          *testing.T
	namespace  string
	kubeconfig string
	admin      *object.Client
	// env is added to the environment of its commands.
	env []string
}

// newTeam returns a team on the sandbox's admin cluster. Its records are deleted when the test ends.
func newTeam(t *testing.T) *team {
	return newTeamOn(t, harness.Admin(t), harness.AdminKubeconfig(t))
}

func newTeamOn(t *testing.T, cfg *rest.Config, kubeconfig string) *team {
	u := &team{t: t, namespace: harness.Namespace(t, cfg), kubeconfig: kubeconfig, admin: clientFor(t, cfg)}
	u.slipway("init")
	t.Cleanup(func() {
		records, _ := u.admin.List(context.Background(), gvr.WorkloadCluster, u.namespace, "")
		for _, record := range records {
			if out := u.try("", "delete", record.GetName(), "--yes", "--cleanup-timeout=10s", "--skip-cleanup"); out.code != 0 {
				t.Errorf("cleaning up: %s", out.stderr)
			}
		}
	})
	return u
}

// clientFor returns a client whose writes harness.Writes counts, as it does the binary's.
func clientFor(t *testing.T, cfg *rest.Config) *object.Client {
	client, err := object.NewClient(cfg)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// outcome is how a command ended.
type outcome struct {
	stdout, stderr string
	code           int
}

// command prepares the binary to run in the team's namespace, if it has one.
func (u *team) command(ctx context.Context, stdin string, args ...string) *exec.Cmd {
	if u.namespace != "" {
		args = append(args, "--namespace", u.namespace)
	}
	cmd := exec.CommandContext(ctx, harness.Slipway(u.t), args...)
	cmd.Env = slices.Concat(os.Environ(), u.env, []string{"KUBECONFIG=" + u.kubeconfig})
	cmd.Stdin = strings.NewReader(stdin)
	return cmd
}

// try runs a command that may fail.
func (u *team) try(stdin string, args ...string) outcome {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := u.command(ctx, stdin, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return outcome{stderr: err.Error(), code: -1}
	}
	return outcome{stdout: stdout.String(), stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
}

// slipway runs a command that must succeed.
func (u *team) slipway(args ...string) outcome {
	u.t.Helper()
	out := u.try("", args...)
	require.Zero(u.t, out.code, "slipway %s:\n%s", strings.Join(args, " "), out.stderr)
	return out
}

// apply applies a record, which must succeed.
func (u *team) apply(record string, args ...string) outcome {
	u.t.Helper()
	out := u.try(record, append([]string{"apply", "-f", "-"}, args...)...)
	require.Zero(u.t, out.code, "slipway apply:\n%s", out.stderr)
	return out
}

// recordYAML returns a record whose spec is a YAML flow map without its braces.
func recordYAML(name, spec string, a ...any) string {
	return fmt.Sprintf("apiVersion: slipway.dev/v1alpha1\nkind: WorkloadCluster\nmetadata: {name: %s}\nspec: {%s}\n", name, fmt.Sprintf(spec, a...))
}

// record reads a stored record.
func (u *team) record(name string) *v1.WorkloadCluster {
	u.t.Helper()
	record := &v1.WorkloadCluster{}
	require.NoError(u.t, u.admin.GetInto(u.t.Context(), object.NewRef(gvr.WorkloadCluster, u.namespace, name), record))
	return record
}

// putSecret creates or replaces a Secret in the team's namespace.
func (u *team) putSecret(name string, kind corev1.SecretType, data map[string]string) {
	u.t.Helper()
	secret, err := object.From(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: u.namespace, Name: name},
		Type:       kind,
		StringData: data,
	})
	require.NoError(u.t, err)
	_, err = u.admin.Apply(u.t.Context(), secret, object.Owner{ID: "test"})
	require.NoError(u.t, err)
}

// putPullSecret stores credentials for the sandbox's private registry.
func (u *team) putPullSecret(name string) {
	u.putSecret(name, corev1.SecretTypeDockerConfigJson, map[string]string{corev1.DockerConfigJsonKey: string(harness.PullSecretJSON())})
}

// existing stores a standalone cluster's kubeconfig, and returns the part of a spec that names it.
func (u *team) existing(cluster *harness.Cluster) string {
	kubeconfig, err := os.ReadFile(cluster.Kubeconfig)
	require.NoError(u.t, err)
	u.putSecret(cluster.Name, corev1.SecretTypeOpaque, map[string]string{"value": string(kubeconfig)})
	return "existing: {kubeconfigSecret: {name: " + cluster.Name + "}}"
}

// inside returns a client of a record's cluster.
func (u *team) inside(name string) *object.Client {
	u.t.Helper()
	cfg, err := clientcmd.RESTConfigFromKubeConfig([]byte(u.slipway("kubeconfig", name).stdout))
	require.NoError(u.t, err)
	return clientFor(u.t, cfg)
}

// await waits until a CEL expression holds for an object.
func await(t *testing.T, client *object.Client, ref object.Ref, expression string) {
	t.Helper()
	check, err := object.Expression(expression)
	require.NoError(t, err)
	awaitCheck(t, client, ref, check)
}

func awaitCheck(t *testing.T, client *object.Client, ref object.Ref, check object.Check) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	require.NoError(t, client.Wait(ctx, ref, check))
}
