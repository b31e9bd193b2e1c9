// Command image packs the slipway binary and the Rancher extension into a container image, with no daemon and no base image. It lives in this
// module so that Slipway's own does not depend on go-containerregistry.
package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	binary := flag.String("binary", "", "the static Linux binary")
	roots := flag.String("roots", "", "a PEM file of the certificate authorities to trust (default this machine's)")
	extension := flag.String("extension", "", "the folder of the Rancher extension")
	tag := flag.String("tag", "slipway:dev", "the image's name")
	out := flag.String("out", "", "the archive to write")
	flag.Parse()
	digest, err := write(*binary, *extension, *roots, *tag, *out)
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	fmt.Printf("%s holds %s, %s\n", *out, *tag, digest)
}

func write(binary, extension, roots, tag, out string) (v1.Hash, error) {
	reference, err := name.NewTag(tag)
	if err != nil {
		return v1.Hash{}, err
	}
	image, err := build(binary, extension, roots)
	if err != nil {
		return v1.Hash{}, err
	}
	if err := tarball.WriteToFile(out, reference, image); err != nil {
		return v1.Hash{}, err
	}
	return image.Digest()
}

// build puts no timestamp into the image, so the same files give the same digest.
func build(binary, extension, roots string) (v1.Image, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	architecture, err := architectureOf(program)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", binary, err)
	}
	authorities, err := readRoots(roots)
	if err != nil {
		return nil, err
	}
	layer, err := pack(program, authorities, os.DirFS(extension))
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/slipway"}, Cmd: []string{"operator"}, User: "65532:65532"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func architectureOf(program []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return "", errors.New("not a Linux program; build it with GOOS=linux")
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("needs a C library, which the image lacks; build it with CGO_ENABLED=0")
	}
	architecture, known := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[file.Machine]
	if !known {
		return "", fmt.Errorf("is for %s; build it for amd64 or arm64", file.Machine)
	}
	return architecture, nil
}

func readRoots(given string) ([]byte, error) {
	paths := []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}
	if given != "" {
		paths = []string{given}
	}
	for _, path := range paths {
		if roots, err := os.ReadFile(path); err == nil && x509.NewCertPool().AppendCertsFromPEM(roots) {
			return roots, nil
		}
	}
	return nil, fmt.Errorf("no certificate authorities in %v; name a PEM file with IMAGE_ROOTS", paths)
}

// file is a folder if its name ends in a slash.
type file struct {
	name string
	mode int64
	data []byte
}

func pack(program, authorities []byte, extension fs.FS) (v1.Layer, error) {
	files := []file{
		{"etc/", 0o755, nil}, {"etc/ssl/", 0o755, nil}, {"etc/ssl/certs/", 0o755, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, authorities},
		{"slipway", 0o755, program},
	}
	err := fs.WalkDir(extension, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			files = append(files, file{path.Join("extension", name) + "/", 0o755, nil})
			return err
		}
		data, err := fs.ReadFile(extension, name)
		files = append(files, file{path.Join("extension", name), 0o644, data})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the extension: %w", err)
	}
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, entry := range files {
		if err := archive.WriteHeader(&tar.Header{Name: entry.name, Mode: entry.mode, Size: int64(len(entry.data))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(entry.data); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}
