// Package cgroup makes and removes the control groups that real machines run in, with cgroup v1 or v2.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"
)

// required lists the controllers that kubeadm and the kubelet insist on, and that both versions of cgroups have.
var required = []string{"cpu", "cpuset", "memory", "pids"}

// Dir is a control group in one hierarchy.
type Dir struct {
	Path string
	// Controllers names those of a v1 hierarchy. It is empty with cgroup v2.
	Controllers []string
}

// Group is the same control group in each hierarchy.
type Group []Dir

// Parent returns the group in which this process should make others.
func Parent() (Group, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return nil, err
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return nil, err
	}
	return parent(memberships, mounts)
}

// parent picks the process's own group with cgroup v1, so that its limits hold for the machines too. With v2, a group that
// has processes cannot give controllers to its children, so it picks the nearest ancestor that already does.
func parent(memberships []procfs.Cgroup, mounts []*procfs.MountInfo) (Group, error) {
	var v1 Group
	var controllers []string
	for _, member := range memberships {
		if member.HierarchyID == 0 || len(member.Controllers) == 0 || strings.HasPrefix(member.Controllers[0], "name=") {
			continue
		}
		if mount, path := locate(member, mounts); mount != "" {
			v1 = append(v1, Dir{Path: filepath.Join(mount, path), Controllers: member.Controllers})
			controllers = append(controllers, member.Controllers...)
		}
	}
	if hasRequired(controllers) {
		return v1, nil
	}
	for _, member := range memberships {
		mount, path := locate(member, mounts)
		for ; member.HierarchyID == 0 && mount != ""; path = filepath.Dir(path) {
			delegated, _ := os.ReadFile(filepath.Join(mount, path, "cgroup.subtree_control"))
			if hasRequired(strings.Fields(string(delegated))) {
				return Group{{Path: filepath.Join(mount, path)}}, nil
			}
			if path == "." {
				break
			}
		}
	}
	return nil, fmt.Errorf("no control group gives its children the controllers %s; with cgroup v2, enable them in %s",
		strings.Join(required, ", "), "/sys/fs/cgroup/cgroup.subtree_control")
}

// locate returns the mount point of a group's hierarchy, and the group's path below that.
func locate(member procfs.Cgroup, mounts []*procfs.MountInfo) (mountPoint, path string) {
	for _, mount := range mounts {
		matches := mount.FSType == "cgroup2" && member.HierarchyID == 0
		if mount.FSType == "cgroup" && len(member.Controllers) > 0 {
			_, matches = mount.SuperOptions[member.Controllers[0]]
		}
		if path, err := filepath.Rel(mount.Root, member.Path); matches && err == nil && filepath.IsLocal(path) {
			return mount.MountPoint, path
		}
	}
	return "", ""
}

func hasRequired(controllers []string) bool {
	return !slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(controllers, name) })
}

// Child returns the group of that name below this one. It need not exist.
func (g Group) Child(name string) Group {
	child := slices.Clone(g)
	for i := range child {
		child[i].Path = filepath.Join(child[i].Path, name)
	}
	return child
}

// Create makes the group.
func (g Group) Create() error {
	for _, dir := range g {
		if err := os.Mkdir(dir.Path, 0o755); err != nil {
			return err
		}
		if !slices.Contains(dir.Controllers, "cpuset") {
			continue
		}
		// A new v1 cpuset has no CPUs and no memory, and no process can join it.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			inherited, err := os.ReadFile(filepath.Join(dir.Path, "..", name))
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(dir.Path, name), inherited, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// Delegate gives the group's controllers to its children. With cgroup v2, it must have no process of its own.
func (g Group) Delegate() error {
	if len(g[0].Controllers) > 0 {
		return nil
	}
	controllers, err := os.ReadFile(filepath.Join(g[0].Path, "cgroup.controllers"))
	for name := range strings.FieldsSeq(string(controllers)) {
		err = errors.Join(err, os.WriteFile(filepath.Join(g[0].Path, "cgroup.subtree_control"), []byte("+"+name), 0))
	}
	return err
}

// Join moves this process into the group.
func (g Group) Join() error {
	for _, dir := range g {
		if err := os.WriteFile(filepath.Join(dir.Path, "cgroup.procs"), []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the group with all below it. Their processes must have been killed, and it waits until they have ended.
func (g Group) Remove() error {
	var last error
	_ = wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		last = nil
		for _, dir := range g {
			last = errors.Join(last, remove(dir.Path))
		}
		return !errors.Is(last, syscall.EBUSY), nil
	})
	return last
}

func remove(path string) error {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, remove(filepath.Join(path, entry.Name())))
		} else if entry.Name() == "freezer.state" {
			// With cgroup v1, a process that runc had frozen does not die until it is thawed.
			_ = os.WriteFile(filepath.Join(path, entry.Name()), []byte("THAWED"), 0)
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(path)
}
