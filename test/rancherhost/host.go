// Package rancherhost treats a kontainer driver as Rancher 2.12 to 2.15 does, for tests that cannot run a Rancher.
//
// The order of calls and the stored state come from kontainer-engine's own cluster package and gRPC client. Around
// them, this package does what Rancher's controllers do: it downloads the driver, makes a schema of its options,
// starts a jailed process for each operation, kills it, and retries. It keeps Rancher's objects in a real API server, and
// leaves out Rancher's pauses.
package rancherhost

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/pkg/object"
)

const binaryPrefix = "kontainer-engine-driver-"

// Host is a Rancher with one active driver.
type Host struct {
	// Name is the driver's name, as Rancher derives it from the URL.
	Name string
	// Env is the environment of Rancher's pod. A driver sees only what CATTLE_WHITELIST_ENVVARS lists.
	Env map[string]string
	// Flags are the driver's options, by the names that Rancher gives them.
	Flags map[string]*types.Flag
	// OnCrash is called with each error that would end Rancher's process. By default it fails the test.
	OnCrash func(error)

	t        testing.TB
	local    *object.Client
	jail     string
	unjailed bool

	mu  sync.Mutex
	log strings.Builder
}

// Activate waits until a driver and an extension are registered, downloads both, and asks the driver for its options.
func Activate(t testing.TB, local *object.Client, env map[string]string) *Host {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	require.NoError(t, local.Wait(ctx, Plugin, object.Exists))
	driver, err := local.Get(ctx, Driver)
	require.NoError(t, err)
	address := field(driver, "spec", "url")
	h := &Host{Name: driverName(t, address), Env: env, t: t, local: local, jail: makeJail(t)}
	h.OnCrash = func(err error) { t.Errorf("Rancher would crash: %v", err) }
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Rancher's log:\n%s", h.Log())
		}
	})
	install(t, download(t, address), field(driver, "spec", "checksum"), filepath.Join(h.jail, h.program()))
	if err := h.tryJail(); errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EINVAL) {
		t.Logf("the driver runs outside a jail, so a need for tools or writable folders would go unseen; chroot takes root: %v", err)
		h.unjailed = true
	}
	require.NoError(t, h.Call(func(ctx context.Context, client types.Driver) error {
		flags, err := client.GetDriverCreateOptions(ctx)
		if err == nil {
			h.Flags, err = schemaOf(flags)
		}
		return err
	}))
	_, err = local.Merge(ctx, Driver, map[string]any{"status": map[string]any{
		"displayName": h.Name, "actualUrl": address, "conditions": []any{map[string]any{"type": "Active", "status": "True"}},
	}})
	require.NoError(t, err)

	plugin, err := local.Get(ctx, Plugin)
	require.NoError(t, err)
	endpoint := field(plugin, "spec", "plugin", "endpoint")
	require.Contains(t, strings.Fields(string(download(t, endpoint+"/files.txt"))), "plugin/package.json")
	require.Contains(t, string(download(t, endpoint+"/plugin/package.json")), `"`+field(plugin, "spec", "plugin", "version")+`"`)
	_, err = local.Merge(ctx, Plugin, map[string]any{"status": map[string]any{"cacheState": "cached"}})
	require.NoError(t, err)
	return h
}

// Call starts a driver process for a call that is no part of a cluster's lifecycle in Rancher.
func (h *Host) Call(call func(context.Context, types.Driver) error) error {
	p, err := h.start()
	if err != nil {
		return err
	}
	defer p.stop()
	return call(h.t.Context(), p.client)
}

// Log returns all that the driver's processes have printed.
func (h *Host) Log() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.log.String()
}

// Write adds to the log.
func (h *Host) Write(data []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.log.Write(data)
}

func (h *Host) program() string { return "/usr/bin/" + binaryPrefix + h.Name }

func driverName(t testing.TB, address string) string {
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	rest, ok := strings.CutPrefix(path.Base(parsed.Path), binaryPrefix)
	require.True(t, ok, "the driver's file name must start with %s", binaryPrefix)
	if end := strings.IndexAny(rest, "-_."); end >= 0 {
		rest = rest[:end]
	}
	return strings.ToLower(rest)
}

// download ignores the HTTP status, as Rancher does.
func download(t testing.TB, address string) []byte {
	response, err := http.Get(address)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return content
}

func install(t testing.TB, binary []byte, checksum, target string) {
	sum := sha256.Sum256(binary)
	require.Equal(t, checksum, hex.EncodeToString(sum[:]), "the driver's checksum")

	// A process that is forked while the file is open for writing would make it "busy" to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(target, binary, 0o555))
	require.NoError(t, os.Chmod(target, 0o555))
}
