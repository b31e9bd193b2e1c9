package programs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"slipway.dev/slipway/sandbox/internal/process"
)

// DefaultVersion is the version of Kubernetes that the sandbox fetches for its admin cluster.
const DefaultVersion = "v1.34.3"

const (
	releases      = "https://dl.k8s.io/release"
	dirSetting    = "SLIPWAY_SANDBOX_KUBERNETES"
	mirrorSetting = "SLIPWAY_SANDBOX_MIRROR"
)

var controlPlanePrograms = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}

func findKubernetes(ctx context.Context, progress io.Writer) (Kubernetes, error) {
	if dir := os.Getenv(dirSetting); dir != "" {
		dir, err := filepath.Abs(dir)
		found, ok := kubernetesIn(dir)
		if err != nil || !ok {
			return found, fmt.Errorf("%s names %s, which does not hold %s; correct it or unset it", dirSetting, dir, strings.Join(controlPlanePrograms, ", "))
		}
		return found, nil
	}
	if found, ok := kubernetesIn(""); ok {
		return found, nil
	}
	dir, err := fetchKubernetes(ctx, "kubernetes", DefaultVersion, controlPlanePrograms, progress)
	found, _ := kubernetesIn(dir)
	return found, err
}

// kubernetesIn looks in a folder, or on PATH if dir is empty.
func kubernetesIn(dir string) (Kubernetes, bool) {
	found := Kubernetes{
		APIServer:         onPath(filepath.Join(dir, "kube-apiserver")),
		ControllerManager: onPath(filepath.Join(dir, "kube-controller-manager")),
		Scheduler:         onPath(filepath.Join(dir, "kube-scheduler")),
	}
	return found, found.APIServer != "" && found.ControllerManager != "" && found.Scheduler != ""
}

func holds(dir string, programs []string) bool {
	return !slices.ContainsFunc(programs, func(name string) bool { return onPath(filepath.Join(dir, name)) == "" })
}

// fetchKubernetes returns a folder in the cache with some of the programs of one version of Kubernetes.
func fetchKubernetes(ctx context.Context, name, version string, programs []string, progress io.Writer) (string, error) {
	dir, err := cached(name+"-"+strings.TrimPrefix(version, "v"), func(dir string) error {
		_, _ = fmt.Fprintf(progress, "Fetching Kubernetes %s into %s, this once\n", version, dir)
		condaErr := fromConda(ctx, dir, version, programs)
		if condaErr == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		mirror := strings.TrimSuffix(cmp.Or(os.Getenv(mirrorSetting), releases), "/")
		if err := fromRelease(ctx, fmt.Sprintf("%s/%s/bin/%s/%s", mirror, version, runtime.GOOS, runtime.GOARCH), dir, programs); err != nil {
			return errors.Join(condaErr, err)
		}
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("getting Kubernetes %s: %w\nPut %s on PATH, or in a folder that %s names",
			version, err, strings.Join(programs, ", "), dirSetting)
	}
	bin := filepath.Join(dir, "bin")
	if !holds(bin, programs) {
		return "", fmt.Errorf("%s lacks one of %s; delete %s, and it is fetched again", bin, strings.Join(programs, ", "), dir)
	}
	return bin, nil
}

func fromConda(ctx context.Context, dir, version string, programs []string) error {
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	args = append(args, "kubernetes-server=="+strings.TrimPrefix(version, "v"))
	if slices.Contains(programs, "kubectl") {
		args = append(args, "kubernetes-client=="+strings.TrimPrefix(version, "v"))
	}
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if onPath(name) == "" {
			continue
		}
		if err := process.Run(exec.CommandContext(ctx, name, args...)); err != nil {
			return err
		}
		if !holds(filepath.Join(dir, "bin"), programs) {
			return fmt.Errorf("%s did not install %s", name, strings.Join(programs, ", "))
		}
		return nil
	}
	return errors.New("none of micromamba, mamba and conda is on PATH")
}

func fromRelease(ctx context.Context, base, dir string, programs []string) error {
	if err := os.MkdirAll(filepath.Join(dir, "bin"), 0o700); err != nil {
		return err
	}
	for _, name := range programs {
		published, err := download(ctx, base+"/"+name+".sha256")
		if err != nil {
			return err
		}
		program, err := download(ctx, base+"/"+name)
		if err != nil {
			return err
		}
		if sum := sha256.Sum256(program); hex.EncodeToString(sum[:]) != strings.TrimSpace(string(published)) {
			return fmt.Errorf("%s/%s does not match its published checksum", base, name)
		}
		if err := os.WriteFile(filepath.Join(dir, "bin", name), program, 0o700); err != nil {
			return err
		}
	}
	return nil
}

func download(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
