package real

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"slipway.dev/slipway/sandbox/internal/cgroup"
	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/test/harness"
)

// The test's own server has these addresses, in a network namespace that has no link to any other.
const (
	outside   = "192.0.2.1"
	linkLocal = "169.254.10.10"
)

// onOwnNetwork runs the test again in a new network namespace, and reports whether this is that run. There it gives the test a
// sandbox folder, and a web server that stands for the internet.
func onOwnNetwork(t *testing.T) bool {
	const marker = "SLIPWAY_TEST_OWN_NETWORK"
	if os.Getenv(marker) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), marker+"=1"), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return false
	}
	lo, err := netlink.LinkByName("lo")
	require.NoError(t, err)
	require.NoError(t, netlink.LinkSetUp(lo))
	for _, ip := range []string{outside, linkLocal} {
		require.NoError(t, netlink.AddrAdd(lo, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(ip))}))
	}
	server := &http.Server{Addr: ":8000", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "outside") })}
	go func() { _ = server.ListenAndServe() }()
	t.Setenv("SLIPWAY_SANDBOX_DIR", filepath.Join(t.TempDir(), "my sandbox, real"))
	t.Cleanup(func() { _ = server.Close(); sandbox(t, "down") })
	return true
}

// hostSettings reads the host's mounts, routes and kernel settings, which include those of each link.
func hostSettings(t *testing.T) map[string]string {
	settings := map[string]string{}
	read := func(path string) {
		data, _ := os.ReadFile(path)
		settings[path] = string(data)
	}
	require.NoError(t, filepath.WalkDir("/proc/sys", func(path string, entry fs.DirEntry, err error) error {
		// Files that nobody can write are counters, and so is ns_last_pid.
		if info, _ := entry.Info(); err == nil && !entry.IsDir() && info.Mode()&0o200 != 0 && entry.Name() != "ns_last_pid" {
			read(path)
		}
		return err
	}))
	for _, path := range []string{"/proc/self/mountinfo", "/proc/self/net/route", "/sys/module/nf_conntrack/parameters/hashsize"} {
		read(path)
	}
	return settings
}

// cgroups lists the control groups of all sandboxes.
func cgroups(t *testing.T) (found []string) {
	parent, err := cgroup.Parent()
	require.NoError(t, err)
	for _, dir := range parent {
		matches, err := filepath.Glob(filepath.Join(dir.Path, "slipway-*"))
		require.NoError(t, err)
		found = append(found, matches...)
	}
	return found
}

// processes lists those that have the test's sandbox in their environment, or are in a control group that is not among known.
func processes(known []string) (names []string) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		env, _ := os.ReadFile(dir + "/environ")
		groups, _ := os.ReadFile(dir + "/cgroup")
		_, group, onMachine := strings.Cut(string(groups), "/slipway-")
		group, _, _ = strings.Cut(group, "/")
		onMachine = onMachine && !strings.Contains(strings.Join(known, " "), "/slipway-"+group)
		if onMachine || bytes.Contains(env, []byte("SLIPWAY_SANDBOX_DIR="+os.Getenv("SLIPWAY_SANDBOX_DIR")+"\x00")) {
			name, _ := os.ReadFile(dir + "/comm")
			names = append(names, strings.TrimSpace(string(name)))
		}
	}
	return names
}

// inPod runs a script in a privileged pod, and returns its output.
func (c cluster) inPod(script string) string {
	c.t.Helper()
	name := harness.Name("probe")
	c.await("default", "serviceaccount/default", "{.metadata.name}", "default")
	c.kubectl("run", name, "--image="+busybox, "--restart=Never", "--privileged", "--command", "--", "sh", "-c", "exec 2>&1; "+script+"; true")
	c.await("default", "pod/"+name, "{.status.phase}", "Succeeded")
	return c.kubectl("logs", name)
}

func fetch(host string) string { return "timeout 10 wget -qO- http://" + host + ":8000" }

// "make test-real" runs this before it starts any other sandbox, so that the settings are still the host's own.
func TestTheSandboxLeavesTheHostAsItWas(t *testing.T) {
	if !onOwnNetwork(t) {
		return
	}
	settings, known, dir := hostSettings(t), cgroups(t), os.Getenv("SLIPWAY_SANDBOX_DIR")
	requireNothingLeft := func() {
		t.Helper()
		require.Empty(t, processes(known))
		require.Equal(t, known, cgroups(t))
		require.Equal(t, settings, hostSettings(t))
		require.NoDirExists(t, dir)
	}

	t.Log("the demo's machines are on a closed network, and not even a privileged pod changes the host's settings")
	_, err := run(t.Context(), nil, "", filepath.Join(harness.Root(t), "examples", "real", "run.sh"))
	require.NoError(t, err)
	assert.Contains(t, mainAdmin(t).inPod(fetch(outside)), "Network is unreachable")
	// Each write has the value that is there, so it would change nothing if it got through.
	for _, path := range []string{"/proc/sys/vm/swappiness", "/proc/sys/kernel/panic", "/sys/kernel/mm/transparent_hugepage/use_zero_page"} {
		assert.Contains(t, mainAdmin(t).inPod(fmt.Sprintf("value=$(cat %[1]s); echo $value > %[1]s", path)), "Read-only file system")
	}
	assert.Equal(t, settings, hostSettings(t))
	_, err = run(t.Context(), nil, "", "slipway", "sandbox", "up")
	assert.ErrorContains(t, err, "its machines are real")

	t.Log("a killed supervisor takes every machine with it")
	var status control.Status
	require.NoError(t, json.Unmarshal([]byte(sandbox(t, "status", "-o", "json")), &status))
	require.Subset(t, processes(known), []string{"containerd", "kubelet", "etcd", "httpd", "capi-core"})
	require.NoError(t, syscall.Kill(status.PID, syscall.SIGKILL))
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, processes(known)) })

	t.Log("with --outbound, pods reach what the host can, apart from its loopback and link-local addresses")
	sandbox(t, "up", "--real", "--outbound")
	assert.Equal(t, "outside", mainAdmin(t).inPod(fetch(outside)))
	assert.Contains(t, mainAdmin(t).inPod(fetch(linkLocal)), "can't connect")
	assert.NotContains(t, mainAdmin(t).inPod(fetch("198.19.0.2")), "outside", "slirp4netns's address for the host's loopback")
	sandbox(t, "down")
	requireNothingLeft()

	t.Log("a start that fails after a machine has booted leaves nothing")
	bin := t.TempDir()
	_, err = run(t.Context(), nil, "", "cp", built(t, "slipway-sandbox"), bin)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(bin, "capi-bootstrap"), []byte("#!/bin/sh\necho out of luck; exit 3\n"), 0o700))
	_, err = run(t.Context(), nil, "", filepath.Join(bin, "slipway-sandbox"), "up", "--real")
	require.ErrorContains(t, err, "out of luck")
	requireNothingLeft()
}
