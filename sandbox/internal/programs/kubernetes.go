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
	"strings"
	"syscall"
)

const (
	kubernetesVersion = "1.34.3"
	releases          = "https://dl.k8s.io/release"
	dirSetting        = "SLIPWAY_SANDBOX_KUBERNETES"
	mirrorSetting     = "SLIPWAY_SANDBOX_MIRROR"
	wanted            = "kube-apiserver, kube-controller-manager and kube-scheduler"
)

func findKubernetes(ctx context.Context, progress io.Writer) (Kubernetes, error) {
	if dir := os.Getenv(dirSetting); dir != "" {
		dir, err := filepath.Abs(dir)
		found, ok := kubernetesIn(dir)
		if err != nil || !ok {
			return found, fmt.Errorf("%s names %s, which does not hold %s; correct it or unset it", dirSetting, dir, wanted)
		}
		return found, nil
	}
	if found, ok := kubernetesIn(""); ok {
		return found, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return Kubernetes{}, fmt.Errorf("there is nowhere to keep Kubernetes: %w; or set %s to a folder with %s", err, dirSetting, wanted)
	}
	dir := filepath.Join(cache, "slipway", "kubernetes-"+kubernetesVersion)
	if err := install(ctx, dir, progress); err != nil {
		return Kubernetes{}, fmt.Errorf("getting Kubernetes %s: %w\nPut %s on PATH, or in a folder that %s names",
			kubernetesVersion, err, wanted, dirSetting)
	}
	found, _ := kubernetesIn(filepath.Join(dir, "bin"))
	return found, nil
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

// install fills dir/bin, unless an earlier run finished doing so.
func install(ctx context.Context, dir string, progress io.Writer) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	complete := filepath.Join(dir, "complete")
	if _, ok := kubernetesIn(filepath.Join(dir, "bin")); ok {
		if _, err := os.Stat(complete); err == nil {
			return nil
		}
	}
	_, _ = fmt.Fprintf(progress, "Fetching Kubernetes %s into %s, this once\n", kubernetesVersion, dir)
	if condaErr := fromConda(ctx, dir); ctx.Err() != nil {
		return ctx.Err()
	} else if condaErr != nil {
		mirror := strings.TrimSuffix(cmp.Or(os.Getenv(mirrorSetting), releases), "/")
		base := fmt.Sprintf("%s/v%s/bin/%s/%s", mirror, kubernetesVersion, runtime.GOOS, runtime.GOARCH)
		if err := fromRelease(ctx, base, dir); err != nil {
			return errors.Join(condaErr, err)
		}
	}
	return os.WriteFile(complete, nil, 0o600)
}

func fromConda(ctx context.Context, dir string) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if onPath(name) == "" {
			continue
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		out, err := exec.CommandContext(ctx, name, "create", "--yes", "--quiet", "--prefix", dir,
			"--override-channels", "--channel", "conda-forge", "kubernetes-server="+kubernetesVersion).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s: %w: %s", name, err, strings.TrimSpace(string(out)))
		}
		if _, ok := kubernetesIn(filepath.Join(dir, "bin")); !ok {
			return fmt.Errorf("%s did not install %s", name, wanted)
		}
		return nil
	}
	return errors.New("none of micromamba, mamba and conda is on PATH")
}

func fromRelease(ctx context.Context, base, dir string) error {
	if err := os.MkdirAll(filepath.Join(dir, "bin"), 0o700); err != nil {
		return err
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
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
