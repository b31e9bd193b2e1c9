package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// exportLayers is how many layers the exported image has. Each is larger than the memory that an export may take.
const exportLayers = 4

// serveLargeImage is a registry with one image, app:1, whose layers it makes up as they are read.
func serveLargeImage(size int64) (*httptest.Server, error) {
	blobs := map[string]func() io.Reader{}
	manifest := ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest}
	sizes := map[string]int64{}
	for i := range exportLayers + 1 {
		length := map[bool]int64{true: 100, false: size / exportLayers}[i == 0]
		open := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{byte(i)}), length) }
		sum, err := digest.FromReader(open())
		if err != nil {
			return nil, err
		}
		blobs[sum.String()], sizes[sum.String()] = open, length
		manifest.Layers = append(manifest.Layers, ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: sum, Size: length})
	}
	manifest.Config, manifest.Layers = manifest.Layers[0], manifest.Layers[1:]
	text, err := json.Marshal(manifest)
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch name, sum := path.Base(r.URL.Path), digest.FromBytes(text).String(); {
		case blobs[name] != nil:
			w.Header().Set("Content-Length", fmt.Sprint(sizes[name]))
			_, _ = io.Copy(w, blobs[name]())
		case r.URL.Path == "/v2/app/manifests/1" || r.URL.Path == "/v2/app/manifests/"+sum:
			w.Header().Set("Content-Type", manifest.MediaType)
			w.Header().Set("Docker-Content-Digest", sum)
			w.Header().Set("Content-Length", fmt.Sprint(len(text)))
			_, _ = w.Write(text)
		default:
			http.NotFound(w, r)
		}
	})), err
}

// export measures "slipway platform export" on a platform with one large image.
func (b *bench) export(ctx context.Context) error {
	registry, err := serveLargeImage(int64(b.exportMiB) << 20)
	if err != nil {
		return err
	}
	defer registry.Close()
	dir, archive := filepath.Join(b.dir, "large"), filepath.Join(b.dir, "large.tar")
	defer os.Remove(archive)
	err = errors.Join(os.MkdirAll(filepath.Join(dir, "bundles"), 0o750), os.WriteFile(filepath.Join(dir, "bundles", "full.yaml"), []byte("{}"), 0o600),
		os.WriteFile(filepath.Join(dir, "platform.yaml"), fmt.Appendf(nil, "{name: large, version: 1.0.0, images: ['%s/app:1']}", registry.Listener.Addr()), 0o600))
	if err == nil {
		_, err = b.output(ctx, "slipway", "platform", "publish", dir)
	}
	cmd, began := b.command(ctx, "slipway", "platform", "export", "large@1.0.0", archive, "--no-flux"), time.Now()
	if err == nil {
		err = cmd.Run()
	}
	info, statErr := os.Stat(archive)
	if err := errors.Join(err, statErr); err != nil {
		return err
	}
	b.record("export_s", time.Since(began).Seconds())
	b.record("export_mib", float64(info.Size()>>20))
	b.record("export_rss_mib", float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
	return nil
}
