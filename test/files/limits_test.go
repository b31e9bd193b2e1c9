package files_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

var all = flag.Bool("all", false, "also try the inputs that take seconds to refuse")

func lines(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format+"\n", i, i+1)
	}
	return text.String()
}

// noise is a comment that gzip cannot get under 1 MiB.
func noise() string {
	data := make([]byte, 1100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return "# " + base64.StdEncoding.EncodeToString(data) + "\n"
}

const worker = `---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: "{{ .Name }}-md-0"}
spec: {template: {spec: {version: "{{ .KubernetesVersion }}"}}}
`

// TestInputPastALimitIsRefusedByName runs the binary, so that each case has a peak of memory of its own. Linux
// starts that peak at the test's, so it can only be too high.
func TestInputPastALimitIsRefusedByName(t *testing.T) {
	binary := harness.Slipway(t)
	workspace(t)
	const record, clusterctl, goTemplate, bundle = "records/shop.yaml", "clusterctl.yaml", "go.yaml", "platform/bundles/full.yaml"
	const forPools = "pools.yaml"
	fixture.Write(t, ".", fixture.Files{
		forPools:     read(t, goTemplate) + worker,
		"fleet.yaml": read(t, record) + "  nodePools:\n" + lines(200, "  - {name: p%d, replicas: %d}"),
	})
	commands := map[string]string{
		record: renderRecord, clusterctl: renderClusterctl, goTemplate: renderGo, bundle: lint, forPools: "render -f fleet.yaml --template pools.yaml",
		"platform/platform.yaml": lint, "platform/migrations/0001-label.yaml": lint, "platform/files/settings.yaml": publish,
	}
	everywhere := []string{record, clusterctl, goTemplate, bundle, "platform/platform.yaml", "platform/migrations/0001-label.yaml"}
	templates := []string{goTemplate, bundle}

	for _, c := range []struct {
		name string
		// text is added to the end of each file.
		text  string
		files []string
		want  string
		slow  bool
	}{
		{"alias bomb", "a0: &a0 [x, x]\n" + lines(60, "a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d]"), everywhere, "limit of 32 MiB", false},
		{"large file", "#" + strings.Repeat("x", 8<<20), everywhere[:4], "limit of 8 MiB", false},
		{"nesting", "a: " + strings.Repeat("[", 300_000), everywhere[:4], "limit of 100 levels", false},
		{"many items", "a: [" + strings.Repeat("a,", 2_000_000) + "]", everywhere[:4], "limit of 400000 keys and items", false},
		{"many expressions", strings.Repeat("${A}", 1_000_000), []string{clusterctl}, "limit of 100,000", false},
		{"large output", `{{ range 1000000 }}` + strings.Repeat("x", 1000) + `{{ end }}`, templates, "limit of 32 MiB", false},
		{"doubling", `{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}`, templates, "limit of 32 MiB", false},
		{"recursion", `{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`, templates, "limit of 100 levels", false},
		{"steps", "waits:\n" + lines(2001, "- {name: w%d, crd: c%d}"), []string{bundle}, "limit of 2,000", false},
		{"pools", "  nodePools:\n" + lines(201, "  - {name: p%d, replicas: %d}"), []string{record}, "at most 200", false},
		{"compressed size", noise(), []string{clusterctl, "platform/files/settings.yaml"}, "1 MiB", false},
		{"endless loop", `{{ range 1000000000000 }}{{ end }}`, templates, "limit of", true},
		{"slow loop", `{{ $s := repeat 10000000 "x" }}{{ range 1000000 }}{{ $_ := sha256sum $s }}{{ end }}`, templates, "10 s", true},
		{"hoarding", `{{ $l := list }}{{ range 1000 }}{{ $l = append $l (repeat 10000000 "x") }}{{ end }}`, templates, "limit of 256 MiB", true},
		{"just under the limit of items", "a: [" + strings.Repeat("{a},", 195_000) + "]", []string{record, bundle}, "unknown field", true},
		{"long key over many items", "? " + strings.Repeat("k", 4<<20) + "\n: [" + strings.Repeat("1,", 300_000) + ".inf]", []string{clusterctl}, "is no number", true},
		{"large objects for each pool", "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, a: [" + strings.Repeat("{a},", 100_000) + "]}", []string{forPools}, "limit of", true},
		{"many missing steps", "waits:\n" + lines(1990, "- {name: waiting-for-%d, crd: c%d, dependsOn: ["+strings.Repeat("waiting-for-none,", 100)+"]}"), []string{bundle}, "which the bundle lacks", true},
	} {
		for _, file := range c.files {
			t.Run(c.name+" in "+file, func(t *testing.T) {
				if c.slow && !*all {
					t.Skip("needs -all")
				}
				rewrite(t, file, func(text string) string { return text + c.text })
				cmd := exec.CommandContext(t.Context(), binary, strings.Fields(os.ExpandEnv(commands[file]))...)
				out, err := cmd.CombinedOutput()
				require.NotNil(t, cmd.ProcessState, err)
				shown := string(out[:min(len(out), 2000)])
				assert.Equal(t, 2, cmd.ProcessState.ExitCode(), shown)
				assert.Contains(t, shown, c.want)

				peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
				if runtime.GOOS == "darwin" { // It counts bytes, not KiB.
					peak >>= 10
				}
				assert.Less(t, peak, int64(1024), "MiB")
				t.Logf("%.1f s of CPU, %d MiB", (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), peak)
			})
		}
	}
}
