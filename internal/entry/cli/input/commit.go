package input

import (
	"context"
	"os/exec"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// AnnotateCommit notes on a new Platform the Git commit of the folder that it was packed from, with "-dirty" if the folder
// differs from that commit. It does nothing outside a Git repository, or without git.
func AnnotateCommit(ctx context.Context, packed *v1.Platform, dir string) {
	git := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "-c", "core.fsmonitor=false"}, args...)...)
		cmd.Dir = dir
		out, err := cmd.Output()
		return strings.TrimSpace(string(out)), err
	}
	commit, err := git("rev-parse", "--verify", "HEAD")
	if err != nil {
		return
	}
	if changes, err := git("status", "--porcelain", "--untracked-files=normal", "--", "."); err != nil || changes != "" {
		commit += "-dirty"
	}
	metav1.SetMetaDataAnnotation(&packed.ObjectMeta, v1.CommitAnnotation, commit)
}
