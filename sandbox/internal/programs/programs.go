// Package programs finds the programs that the sandbox runs, and fetches Kubernetes' if they are missing.
package programs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// Kubernetes holds the paths of the control plane's programs.
type Kubernetes struct {
	APIServer, ControllerManager, Scheduler string
}

// ClusterAPI holds the paths of Cluster API's managers.
type ClusterAPI struct {
	Core, Bootstrap, ControlPlane string
}

// Flux holds the paths of Flux's controllers. Both are empty unless both were found.
type Flux struct {
	Source, Helm string
}

// All holds absolute paths.
type All struct {
	Kubernetes Kubernetes
	ClusterAPI ClusterAPI
	Flux       Flux
}

// Find locates every program, saying on progress when it has to download.
func Find(ctx context.Context, progress io.Writer) (all All, err error) {
	if all.ClusterAPI, err = findClusterAPI(); err != nil {
		return all, err
	}
	if source, helm := onPath("source-controller"), onPath("helm-controller"); source != "" && helm != "" {
		all.Flux = Flux{Source: source, Helm: helm}
	}
	all.Kubernetes, err = findKubernetes(ctx, progress)
	return all, err
}

func findClusterAPI() (found ClusterAPI, err error) {
	self, err := os.Executable()
	if err != nil {
		return found, err
	}
	if self, err = filepath.EvalSymlinks(self); err != nil {
		return found, err
	}
	for _, program := range []struct {
		name string
		path *string
	}{{"capi-core", &found.Core}, {"capi-bootstrap", &found.Bootstrap}, {"capi-control-plane", &found.ControlPlane}} {
		if *program.path = onPath(filepath.Join(filepath.Dir(self), program.name)); *program.path == "" {
			*program.path = onPath(program.name)
		}
		if *program.path == "" {
			return found, fmt.Errorf("%s is neither in %s nor on PATH; build it with `make sandbox`", program.name, filepath.Dir(self))
		}
	}
	return found, nil
}

// onPath returns the absolute path of an executable given by name or by path, or "".
func onPath(name string) string {
	path, err := exec.LookPath(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return ""
	}
	return path
}
