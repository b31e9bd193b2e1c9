package e2e

import (
	"bufio"
	"context"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/test/fixture"
)

func TestPlatformTestRunsTheStarterAndFindsAnUpgradeThatFails(t *testing.T) {
	t.Parallel()
	u, dir := &team{t: t, kubeconfig: os.DevNull}, t.TempDir()
	old, next, report := filepath.Join(dir, "old"), filepath.Join(dir, "next"), filepath.Join(dir, "report.xml")
	const immutable = "{apiVersion: v1, kind: ConfigMap, metadata: {name: fixed}, immutable: true, data: {chart: {{ .Chart.Version }}}}"
	for _, folder := range []string{old, next} {
		u.slipway("platform", "init", folder, "--name", "start")
		fixture.Write(t, folder, fixture.Files{"charts/hello/templates/fixed.yaml": immutable})
	}
	edit(t, filepath.Join(next, "platform.yaml"), "version: 0.1.0", "version: 0.2.0")
	edit(t, filepath.Join(next, "charts", "hello", "Chart.yaml"), "version: 0.1.0", "version: 0.2.0")

	out := u.try("", "platform", "test", next, "--from", old, "--junit", report)
	require.Equal(t, 1, out.code, out.stderr)
	assert.Regexp(t, `(?s)ok +full: install.*ok +full: apply again.*ok +full: remove.*FAIL +full, from 0.1.0: upgrade.*immutable.*4 passed, 1 failed, 3 skipped`, out.stdout)
	assert.NoDirExists(t, regexp.MustCompile(`sandbox in (\S+)\.`).FindStringSubmatch(out.stderr)[1])

	var junit struct {
		Suite struct {
			Failures int      `xml:"failures,attr"`
			Messages []string `xml:"testcase>failure"`
		} `xml:"testsuite"`
	}
	require.NoError(t, xml.Unmarshal([]byte(fixture.Read(t, report)), &junit))
	assert.Equal(t, 1, junit.Suite.Failures)
	assert.Contains(t, junit.Suite.Messages[0], "immutable")
}

func TestPlatformTestStopsItsSandboxWhenItsTerminalCloses(t *testing.T) {
	t.Parallel()
	u, dir := &team{t: t, kubeconfig: os.DevNull}, filepath.Join(t.TempDir(), "start")
	u.slipway("platform", "init", dir)
	cmd := u.command(context.Background(), "", "platform", "test", dir, "--no-upgrades")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var found []string
	for lines := bufio.NewScanner(stderr); found == nil && lines.Scan(); {
		found = regexp.MustCompile(`sandbox in (\S+)\.`).FindStringSubmatch(lines.Text())
	}
	require.NotNil(t, found)
	require.NoError(t, errors.Join(stderr.Close(), cmd.Process.Signal(syscall.SIGHUP)))
	require.Error(t, cmd.Wait())
	assert.True(t, cmd.ProcessState.Exited(), cmd.ProcessState)
	assert.NoDirExists(t, found[1])
}
