package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWithVersion1MachinesGoBelowTheProcess(t *testing.T) {
	var members []procfs.Cgroup
	var mounts []*procfs.MountInfo
	for i, controllers := range [][]string{{"cpu", "cpuacct"}, {"cpuset"}, {"memory"}, {"pids"}, {"name=systemd"}} {
		members = append(members, procfs.Cgroup{HierarchyID: i + 1, Controllers: controllers, Path: "/container/job"})
		mounts = append(mounts, &procfs.MountInfo{
			FSType: "cgroup", Root: "/container", MountPoint: "/cgroup/" + controllers[0], SuperOptions: map[string]string{controllers[0]: ""},
		})
	}
	group, err := parent(members, mounts)
	require.NoError(t, err)
	assert.Equal(t, Group{
		{"/cgroup/cpu/job", []string{"cpu", "cpuacct"}}, {"/cgroup/cpuset/job", []string{"cpuset"}},
		{"/cgroup/memory/job", []string{"memory"}}, {"/cgroup/pids/job", []string{"pids"}},
	}, group)

	_, err = parent(members[1:], mounts)
	assert.ErrorContains(t, err, "the controllers cpu, cpuset, memory, pids")
}

func TestWithVersion2MachinesGoWhereControllersAreDelegated(t *testing.T) {
	root := t.TempDir()
	delegate := func(dir, controllers string) {
		require.NoError(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, dir, "cgroup.subtree_control"), []byte(controllers+"\n"), 0o644))
	}
	find := func() (Group, error) {
		return parent([]procfs.Cgroup{{Path: "/user.slice/session.scope"}}, []*procfs.MountInfo{{FSType: "cgroup2", Root: "/", MountPoint: root}})
	}
	delegate("user.slice/session.scope", "")
	delegate("user.slice", "cpu memory pids")
	delegate(".", "cpu memory pids")
	_, err := find()
	assert.ErrorContains(t, err, "enable them in")

	for _, dir := range []string{".", "user.slice"} {
		delegate(dir, "cpuset cpu io memory pids")
		group, err := find()
		require.NoError(t, err)
		assert.Equal(t, Group{{Path: filepath.Join(root, dir)}}, group)
	}
}
