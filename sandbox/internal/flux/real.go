package flux

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

// runReal runs Flux's own controllers until the context ends. Like pods, they begin with empty storage.
func runReal(ctx context.Context, group *process.Group, found programs.Flux, c *cluster.Cluster, d controllerArgs, port int) error {
	scratch, err := os.MkdirTemp(c.Dir, "flux-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	storage := filepath.Join(scratch, "artifacts")
	if err := os.Mkdir(storage, 0o700); err != nil {
		return err
	}

	start := func(path string, deploymentArgs []string, args ...string) (*process.Process, error) {
		return group.Start(process.Spec{
			Path: path,
			Args: slices.Concat(behaviourArgs(deploymentArgs), args, []string{"--metrics-addr=0", "--health-addr=0", "--enable-leader-election=false"}),
			// A separate HOME keeps the controllers from reading the user's registry logins and Helm settings.
			Env: []string{"KUBECONFIG=" + c.SystemKubeconfig(), "RUNTIME_NAMESPACE=" + namespace, "HOME=" + scratch, "TMPDIR=" + scratch},
			Log: filepath.Join(c.Dir, filepath.Base(path)+".log"),
		})
	}
	address := process.Loopback(port)
	source, err := start(found.Source, d.source, "--storage-path="+storage, "--storage-addr="+address, "--storage-adv-addr="+address)
	if err != nil {
		return err
	}
	defer process.Stop(source)
	helm, err := start(found.Helm, d.helm)
	if err != nil {
		return err
	}
	defer process.Stop(helm)
	<-ctx.Done()
	return nil
}

// behaviourArgs picks the arguments that change what a controller does. The others name paths and addresses of a pod.
func behaviourArgs(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		name, _, hasValue := strings.Cut(arg, "=")
		return !hasValue || !slices.Contains([]string{
			"--feature-gates", "--concurrent", "--requeue-dependency", "--watch-all-namespaces", "--no-cross-namespace-refs", "--log-level",
		}, name)
	})
}
