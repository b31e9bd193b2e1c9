package machine

import (
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"slipway.dev/slipway/sandbox/internal/image"
	"slipway.dev/slipway/sandbox/internal/network"
)

//go:embed files
var embedded embed.FS

// writeDisk fills a machine's folder. Its root will be an overlay of upper on lower, with var as its /var, because
// containerd cannot keep its own overlays on one.
func writeDisk(spec Spec, address netip.Addr, resolver string) error {
	metadata, err := json.Marshal(map[string]string{
		"instance-id": spec.Hostname, "local-hostname": spec.Hostname, "provider_id": spec.ProviderID,
	})
	if err != nil {
		return err
	}
	var id [16]byte
	_, _ = rand.Read(id[:]) // It never fails.
	files := map[string]string{
		"var/lib/cloud/seed/nocloud/meta-data":     string(metadata),
		"var/lib/cloud/seed/nocloud/user-data":     string(spec.UserData),
		"upper/etc/machine-id":                     fmt.Sprintf("%x\n", id),
		"upper/etc/hostname":                       spec.Hostname + "\n",
		"upper/etc/hosts":                          fmt.Sprintf("127.0.0.1 localhost\n%s %s\n%s %s\n", address, spec.Hostname, network.Gateway, image.Private),
		"upper/etc/resolv.conf":                    "nameserver " + resolver + "\n",
		"upper/etc/ssl/certs/sandbox-registry.pem": string(spec.RegistryCA),
		"upper/etc/default/sandbox":                fmt.Sprintf("SHARED_ADDRESS=%s\nGATEWAY=%s\n", network.SharedAddress, network.Gateway),
		"upper/etc/default/kubelet":                "KUBELET_EXTRA_ARGS=--provider-id=" + spec.ProviderID + "\n",
	}
	err = fs.WalkDir(embedded, "files", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := embedded.ReadFile(name)
		files["upper"+strings.TrimPrefix(name, "files")] = string(data)
		return err
	})
	for name, text := range files {
		path, mode := filepath.Join(spec.Dir, name), fs.FileMode(0o644)
		if strings.HasPrefix(name, "upper/usr/local/sbin/") {
			mode = 0o755
		}
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode))
	}
	// The link keeps the cache's path, which may have a comma or a colon, out of the overlay's options.
	return errors.Join(err, os.Symlink(string(spec.Root), filepath.Join(spec.Dir, "lower")))
}
