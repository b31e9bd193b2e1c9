package main

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"sync"
)

// helmCLI starts one helm for each release. They read the chart from disk, and share one discovery cache.
func helmCLI(inOrder order) func(context.Context, *sampleRun) (timed, error) {
	return func(_ context.Context, t *sampleRun) (timed, error) {
		// A separate HOME keeps the user's plugins and settings out.
		env := []string{"HOME=" + t.dir, "KUBECONFIG=" + t.cluster.Kubeconfig}
		valuesFile := func(r release) string { return filepath.Join(t.dir, r.Name+".json") }
		for _, r := range t.workload.releases {
			values, err := json.Marshal(r.Values)
			if err == nil {
				err = writeFile(valuesFile(r), values)
			}
			if err != nil {
				return nil, err
			}
		}
		return func(ctx context.Context) (total usage, err error) {
			var mu sync.Mutex
			err = inOrder(ctx, t.workload.releases, func(ctx context.Context, r release) error {
				cmd := exec.CommandContext(ctx, t.helm, "upgrade", "--install", "--wait",
					"--namespace", r.Namespace, "--values", valuesFile(r), r.Name, t.archive(r.Chart))
				cmd.Env = env
				_, used, err := execute(cmd)
				mu.Lock()
				defer mu.Unlock()
				total.CPUSeconds += used.CPUSeconds
				return err
			})
			return total, err
		}, nil
	}
}
