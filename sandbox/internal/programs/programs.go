// Package programs finds the programs that the sandbox runs, and fetches Kubernetes' if they are missing.
package programs

import (
	"cmp"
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

// Find locates every program, and writes a line to progress if it has to download Kubernetes.
func Find(ctx context.Context, progress io.Writer) (all All, err error) {
	all.ClusterAPI, err = findClusterAPI()
	if err != nil {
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
	self, err = filepath.EvalSymlinks(self)
	if err != nil {
		return found, err
	}
	return clusterAPINear(filepath.Dir(self))
}

// clusterAPINear looks in the sandbox's own folder, then where "make install" puts the managers, then on PATH.
func clusterAPINear(dir string) (found ClusterAPI, err error) {
	installed := filepath.Join(dir, "..", "libexec", "slipway")
	for _, program := range []struct {
		name string
		path *string
	}{{"capi-core", &found.Core}, {"capi-bootstrap", &found.Bootstrap}, {"capi-control-plane", &found.ControlPlane}} {
		*program.path = cmp.Or(onPath(filepath.Join(dir, program.name)), onPath(filepath.Join(installed, program.name)), onPath(program.name))
		if *program.path == "" {
			return found, fmt.Errorf(`%s is not in %s, in %s or on PATH; `+
				`keep an archive's programs together, or run "make sandbox" or "make install"`, program.name, dir, installed)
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
