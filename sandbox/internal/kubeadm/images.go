package kubeadm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"slipway.dev/slipway/sandbox/internal/image"
	"slipway.dev/slipway/sandbox/internal/programs"
)

const (
	// pauseImage is the one in a machine's configuration of containerd.
	pauseImage = "registry.k8s.io/pause:3.10.1"
	// public is a host for the sandbox's own images that need no login.
	public = "public.sandbox.invalid"
)

// pushOwnImages stores the images that do not depend on a version of Kubernetes.
func (s *Set) pushOwnImages(ctx context.Context) (err error) {
	s.base, err = image.FromRoot(string(s.parts.ImageBase))
	if err != nil {
		return err
	}
	for _, name := range []string{pauseImage, public + "/network:1", public + "/busybox:1", image.Private + "/busybox:1"} {
		if err := s.push(ctx, name, ""); err != nil {
			return err
		}
	}
	return nil
}

// release returns the folder with one version's programs, and stores the images that its kubeadm asks for.
func (s *Set) release(ctx context.Context, version string) (string, error) {
	s.releasesMu.Lock()
	defer s.releasesMu.Unlock()
	if dir, ok := s.releases[version]; ok {
		return dir, nil
	}
	dir, err := programs.FindRelease(ctx, version, os.Stderr)
	if err != nil {
		return "", err
	}
	names, err := exec.CommandContext(ctx, filepath.Join(dir, "kubeadm"), "config", "images", "list", "--kubernetes-version", version).Output()
	if err != nil {
		return "", fmt.Errorf("asking kubeadm %s for its images: %w", version, err)
	}
	for name := range strings.FieldsSeq(string(names)) {
		if err := s.push(ctx, name, dir); err != nil {
			return "", err
		}
	}
	s.releases[version] = dir
	return dir, nil
}

// push builds an image from the program that has its name, which for Kubernetes' own is in the folder kubernetes.
func (s *Set) push(ctx context.Context, name, kubernetes string) (err error) {
	var built v1.Image
	switch program, _, _ := strings.Cut(path.Base(name), ":"); program {
	case "busybox":
		built = s.base
	case "pause":
		built, err = image.WithEntrypoint(s.base, "catatonit", "-P")
	case "etcd":
		built, err = image.WithProgram(s.base, program, s.parts.Etcd)
	case "coredns":
		built, err = image.WithProgram(s.base, program, s.parts.CoreDNS)
	case "network":
		built, err = image.WithProgram(s.base, program, s.parts.Network)
	default:
		built, err = image.WithProgram(s.base, program, filepath.Join(kubernetes, program))
	}
	if err == nil {
		err = s.Registry.Push(ctx, name, built)
	}
	if err != nil {
		return fmt.Errorf("building the image %s: %w", name, err)
	}
	return nil
}
