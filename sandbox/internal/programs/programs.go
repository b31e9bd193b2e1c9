// Package programs finds the programs that the sandbox runs, and fetches Kubernetes' and Debian's if they are missing.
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

// All holds absolute paths. A sandbox with real machines has only ClusterAPI and Machines, and another has no Machines.
type All struct {
	Kubernetes Kubernetes
	ClusterAPI ClusterAPI
	Flux       Flux
	Machines   *Machines
}

// Find locates every program, and writes a line to progress for each that it has to download.
func Find(ctx context.Context, realMachines bool, progress io.Writer) (all All, err error) {
	dir, err := ownDir()
	if err != nil {
		return all, err
	}
	all.ClusterAPI, err = clusterAPINear(dir)
	if err != nil {
		return all, err
	}
	if realMachines {
		all.Machines, err = findMachines(ctx, progress)
		return all, err
	}
	if source, helm := onPath("source-controller"), onPath("helm-controller"); source != "" && helm != "" {
		all.Flux = Flux{Source: source, Helm: helm}
	}
	all.Kubernetes, err = findKubernetes(ctx, progress)
	return all, err
}

func ownDir() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	return filepath.Dir(self), err
}

func clusterAPINear(dir string) (found ClusterAPI, err error) {
	err = findNear(dir, []program{{"capi-core", &found.Core}, {"capi-bootstrap", &found.Bootstrap}, {"capi-control-plane", &found.ControlPlane}})
	return found, err
}

// program is the name of a program that comes with the sandbox, and where to store its path.
type program struct {
	name string
	path *string
}

// findNear looks in the sandbox's own folder, then where "make install" puts its programs, then on PATH.
func findNear(dir string, programs []program) error {
	installed := filepath.Join(dir, "..", "libexec", "slipway")
	for _, program := range programs {
		*program.path = cmp.Or(onPath(filepath.Join(dir, program.name)), onPath(filepath.Join(installed, program.name)), onPath(program.name))
		if *program.path == "" {
			return fmt.Errorf(`%s is not in %s, in %s or on PATH; `+
				`keep an archive's programs together, or run "make sandbox machine-programs" or "make install"`, program.name, dir, installed)
		}
	}
	return nil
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
