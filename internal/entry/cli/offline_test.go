package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/entry/cli"
	"slipway.dev/slipway/internal/entry/cli/ui"
)

type outcome struct {
	code           int
	stdout, stderr string
}

func command(ctx context.Context, stdin string, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	code := cli.Main(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func (o outcome) succeeds(t *testing.T) outcome {
	t.Helper()
	require.Zero(t, o.code, o.stdout+o.stderr)
	return o
}

func (o outcome) isRefused(t *testing.T, messages ...string) {
	t.Helper()
	assert.Equal(t, 2, o.code, o.stderr)
	assert.Empty(t, o.stdout)
	for _, message := range messages {
		assert.Contains(t, o.stderr, message)
	}
}

// inScratchFolder moves a test to a folder with the given files, and away from the user's kubeconfig.
func inScratchFolder(t *testing.T, files map[string]string) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

const shopRecord = `apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata:
  name: shop
spec:
  template: {name: local, version: 1.0.0}
  kubernetesVersion: v1.34.3
  nodePools:
    - {name: general, replicas: 2}
`

const notePlatform = "name: notes\nversion: 1.0.0\n"

const noteBundle = `objects:
  - name: note
    manifests:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: note, namespace: default}
        data:
          text: "{{ .Values.text }}"
`

func renderedKind(t *testing.T, o outcome, kind string) map[string]any {
	t.Helper()
	var list unstructured.UnstructuredList
	require.NoError(t, json.Unmarshal([]byte(o.succeeds(t).stdout), &list))
	for _, item := range list.Items {
		if item.GetKind() == kind {
			return item.Object
		}
	}
	require.Fail(t, "no "+kind+" was rendered", o.stdout)
	return nil
}

func TestRenderReadsFilesFoldersAndStdinAlike(t *testing.T) {
	inScratchFolder(t, map[string]string{"shop.yaml": shopRecord, "all/shop.yml": "\ufeff" + strings.ReplaceAll(shopRecord, "\n", "\r\n"), "all/README.md": "no: [yaml"})
	want := command(t.Context(), "", "render", "-f", "shop.yaml").succeeds(t)
	assert.Contains(t, want.stdout, "kind: MachineDeployment\n")
	assert.Contains(t, want.stdout, "namespace: default\n")
	assert.Equal(t, want, command(t.Context(), "", "render", "-f", "all"))
	assert.Equal(t, want, command(t.Context(), shopRecord, "render", "-f", "-"))
	assert.Contains(t, command(t.Context(), shopRecord, "render", "-f", "-", "-n", "team").stdout, "namespace: team\n")
}

// idleTerminal is a stdin at which the user presses Ctrl-C and types nothing.
type idleTerminal struct {
	interrupt func()
	closed    <-chan struct{}
}

func (in idleTerminal) Read([]byte) (int, error) {
	in.interrupt()
	<-in.closed
	return 0, io.EOF
}

func TestOneInterruptEndsAReadOfStdin(t *testing.T) {
	inScratchFolder(t, map[string]string{"shop.yaml": shopRecord})
	for _, line := range []string{
		"apply -f-", "plan -f-", "render -f shop.yaml --template -", "rollout start -f-", "template add a --from -",
		"template show -", "init --operator --values -",
	} {
		t.Run(line, func(t *testing.T) {
			open, closeStdin := context.WithTimeout(t.Context(), 10*time.Second)
			defer closeStdin()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			var stderr bytes.Buffer
			code := cli.Main(ctx, strings.Fields(line), idleTerminal{interrupt, open.Done()}, io.Discard, &stderr)
			require.NoError(t, open.Err(), "it waited for the end of stdin")
			assert.Equal(t, 1, code)
			assert.Contains(t, stderr.String(), "Interrupted.")
		})
	}
}

func TestFlagsArriveAsTyped(t *testing.T) {
	inScratchFolder(t, map[string]string{"p/platform.yaml": notePlatform, "p/bundles/full.yaml": noteBundle})
	for _, value := range []string{"1.30", "yes", "on", "n", "0123", "1e3", "123456789012", "9007199254740993", "a,b=\"c' $d \\ # {{ e }}\n---\nf: g"} {
		o := command(t.Context(), shopRecord, "render", "-f-", "-ojson", "--platform", "p", "--workload", "--set", "text="+value)
		if value == "9007199254740993" {
			// Helm cannot hold this number, so it is refused by name and must be given as text.
			o.isRefused(t, "spec.platform.values.text")
			o = command(t.Context(), shopRecord, "render", "-f-", "-ojson", "--platform", "p", "--workload", "--set-string", "text="+value)
		}
		assert.Equal(t, map[string]any{"text": value}, renderedKind(t, o, "ConfigMap")["data"])

		o = command(t.Context(), shopRecord, "render", "-f-", "-ojson", "--set-variable", "POD_STARTUP="+value)
		assert.Equal(t, value, renderedKind(t, o, "LocalCluster")["spec"].(map[string]any)["podStartup"])
	}
}

func TestBadInputExitsWithTwoAndNamesTheFix(t *testing.T) {
	inScratchFolder(t, map[string]string{
		"shop.yaml":    shopRecord,
		"typo.yaml":    strings.Replace(shopRecord, "nodePools", "nodepools", 1),
		"unknown.yaml": strings.Replace(shopRecord, "local", "locl", 1),
		"team.yaml":    strings.Replace(shopRecord, "name: shop", "{name: shop, namespace: team}", 1),
		"secret.yaml":  "apiVersion: v1\nkind: Secret\n",
		"empty.yaml":   "# nothing\n",
		"none/a.txt":   "",
	})
	for line, messages := range map[string][]string{
		"aply":            {`did you mean "apply"?`},
		"apply --wait":    {"unknown flag: --wait", "slipway apply --help"},
		"apply shop.yaml": {`unexpected argument "shop.yaml"`, "-f FILE"},
		"apply":           {"-f FILE"},
		"apply -f shop.yaml --platform base@1.0.0": {"--platform: takes a folder", "spec.platform"},
		"delete":                                 {"NAME is missing"},
		"platform add":                           {`did you mean "publish"?`},
		"hold shop":                              {"STEP is missing"},
		"list -o table":                          {"use json, yaml or wide"},
		"status shop -o wide":                    {"use json or yaml"},
		"list -l a=(":                            {"--selector"},
		"list":                                   {"no kubeconfig names an admin cluster", "slipway sandbox up"},
		"list --kubeconfig gone":                 {"the kubeconfig cannot be used"},
		"apply -f typo.yaml -f gone.yaml":        {`typo.yaml:8: spec.nodepools: unknown field; did you mean "nodePools"?`, "gone.yaml: cannot be read"},
		"render -f unknown.yaml":                 {"unknown.yaml:6: spec.template", "locl"},
		"apply -f shop.yaml -f shop.yaml":        {"is also at shop.yaml:4"},
		"apply -f team.yaml -n other":            {`team.yaml:4: metadata.namespace: is "team", but --namespace is "other"`},
		"apply -f secret.yaml":                   {"secret.yaml:1: metadata.name: is required"},
		"apply -f empty.yaml":                    {"no WorkloadCluster in empty.yaml"},
		"apply -f none":                          {"has no .yaml"},
		"apply -f shop.yaml --set a=b":           {"shop.yaml:5: spec.platform: is not set"},
		"apply -f shop.yaml --set-variable lone": {"--set-variable takes KEY=VALUE"},
	} {
		t.Run(line, func(t *testing.T) { command(t.Context(), "", strings.Fields(line)...).isRefused(t, messages...) })
	}
}

func TestAdminClusterThatDoesNotAnswerIsNamed(t *testing.T) {
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer hung.Close()
	locked := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer locked.Close()
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	closed := httptest.NewServer(nil)
	closed.Close()

	for server, message := range map[*httptest.Server]string{
		closed: "connection refused", hung: "does not answer: context deadline exceeded", locked: "sign in again", untrusted: "is not the one that the kubeconfig trusts",
	} {
		inScratchFolder(t, map[string]string{"kubeconfig": fmt.Sprintf(
			"{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}", server.URL)})
		o := command(t.Context(), shopRecord, "apply", "-f-")
		assert.Contains(t, o.stderr, server.URL)
		assert.Contains(t, o.stderr, message)
		if server == closed || server == hung {
			assert.Equal(t, 1, o.code, "the failure may be temporary, so a script can try again")
		} else {
			o.isRefused(t)
		}
	}
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			check(sub)
		}
		assert.True(t, cmd.HasSubCommands() || cmd.Example != "", "%s has no example", cmd.CommandPath())
		for line := range strings.Lines(strings.ReplaceAll(cmd.Example, "\\\n", " ")) {
			if words, ok := strings.CutPrefix(strings.TrimSpace(line), "slipway "); ok {
				words, _, _ = strings.Cut(words, " | ")
				found, flags, err := cli.Commands().Find(strings.Fields(words))
				require.NoError(t, err, line)
				assert.False(t, found.HasSubCommands(), line)
				assert.NoError(t, found.ParseFlags(flags), line)
			}
		}
	}
	check(cli.Commands())
}

func TestHelpFitsANarrowTerminalAndLosesNoWord(t *testing.T) {
	const width = 60
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		var help strings.Builder
		cmd.SetOut(&help)
		require.NoError(t, cmd.Help())
		fitted := ui.ReflowHelp(help.String(), width)
		assert.Equal(t, strings.Fields(help.String()), strings.Fields(fitted), cmd.CommandPath())
		assert.Contains(t, fitted, cmd.Example)
		for line := range strings.SplitSeq(strings.Replace(fitted, cmd.Example, "", 1), "\n") {
			assert.LessOrEqual(t, len(line), width, line)
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(cli.Commands())
}

func TestOnlyWhatTakesAFileCompletesToFiles(t *testing.T) {
	inScratchFolder(t, nil)
	for line, want := range map[string]string{
		"rollout start --on-failure": "RollbackStage\nRollbackAll\nHalt\n:4\n",
		"rollout start --soak":       ":4\n",
		"rollout start --platform":   ":4\n",
		"list":                       ":4\n",
		"list -n":                    ":4\n",
		"apply --platform":           ":16\n",
		"apply --template":           ":0\n",
		"template add a --from":      ":0\n",
	} {
		assert.Equal(t, want, command(t.Context(), "", append(strings.Fields("__complete "+line), "")...).stdout, line)
	}
}

func TestSandboxGetsTheArgumentsAndGivesTheExitCode(t *testing.T) {
	// The command replaces its process, so it runs in a second copy of this test.
	if os.Getenv("SLIPWAY_TEST_EXEC") != "" {
		os.Exit(command(t.Context(), "", "sandbox", "up", "--flag", "two words").code)
	}
	self, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	assert.Contains(t, command(t.Context(), "", "sandbox", "up").stderr, "neither beside slipway nor on PATH")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "slipway-sandbox"), []byte("#!/bin/sh\nprintf '%s|' \"$@\"\nexit 7\n"), 0o700))
	child := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "SLIPWAY_TEST_EXEC=1")
	out, _ := child.Output()
	assert.Equal(t, "up|--flag|two words|", string(out))
	assert.Equal(t, 7, child.ProcessState.ExitCode())
}
