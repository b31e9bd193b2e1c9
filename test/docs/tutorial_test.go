package docs_test

import (
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/test/harness"
)

// shellBlock matches a block of commands, and the block of their output if one follows at once.
var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")

// shows reports whether output has the lines of want, in order. In want, "..." stands for any text, and the width of
// white space does not count.
func shows(output, want string) bool {
	squeeze := func(text string) string { return " " + strings.Join(strings.Fields(text), " ") + " " }
	output = squeeze(output)
	for part := range strings.SplitSeq(strings.ReplaceAll(want, "...", "\n"), "\n") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		_, after, found := strings.Cut(output, squeeze(part))
		if !found {
			return false
		}
		output = " " + after
	}
	return true
}

func TestOutputThatDiffersIsFound(t *testing.T) {
	const output = "NAME   READY  AGE\nfirst  True   3s\n"
	assert.True(t, shows(output, "NAME READY ...\nfirst True ...\n"))
	assert.True(t, shows("It ends.\n"+output, "It ends.\nNAME ...\n"))
	assert.False(t, shows(output, "first False ...\n"))
	assert.False(t, shows(output, "first\nNAME\n"))
	assert.False(t, shows(output, "fir ...\n"))
}

// The tutorial starts and stops a sandbox, so it gets one of its own.
func TestTheTutorialRunsAsWritten(t *testing.T) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		t.Skip("the tutorial needs kubectl on PATH")
	}
	binary := harness.Slipway(t)
	env := append(os.Environ(), "SLIPWAY_SANDBOX_DIR="+t.TempDir(), "TMPDIR="+t.TempDir(), "KUBECACHEDIR="+t.TempDir(),
		"KUBECONFIG="+filepath.Join(t.TempDir(), "none"), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	t.Cleanup(func() {
		down := exec.Command(binary, "sandbox", "down")
		down.Env = env
		assert.NoError(t, down.Run())
	})

	const separator = "=== end of block"
	blocks := shellBlock.FindAllStringSubmatch(read(t, path.Join(root, "docs/start/tutorial.md")), -1)
	require.NotEmpty(t, blocks)
	script := ""
	for _, block := range blocks {
		script += block[1] + "echo " + separator + "\n"
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	shell.Dir, shell.Env, shell.WaitDelay = root, env, time.Second
	output, err := shell.CombinedOutput()
	t.Logf("The tutorial printed:\n%s", output)
	require.NoError(t, err)

	outputs := strings.Split(string(output), separator)
	for i, block := range blocks {
		assert.True(t, shows(outputs[i], block[2]), "these commands:\n%s\nshould print:\n%s", block[1], block[2])
	}
}
