package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"slipway.dev/slipway/sandbox/internal/cgroup"
)

// kubeletSettings has the values that the kubelet wants for settings of the whole kernel. It reads them from plain files.
var kubeletSettings = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// mountDevices makes a /dev with none of the host's disks or terminals.
func mountDevices() error {
	if err := mountNew("tmpfs", "dev", 0, "mode=755"); err != nil {
		return err
	}
	err := errors.Join(
		mountNew("devpts", "dev/pts", 0, "newinstance,ptmxmode=666"), mountNew("tmpfs", "dev/shm", 0, ""),
		os.Symlink("pts/ptmx", "dev/ptmx"), os.Symlink("/proc/self/fd", "dev/fd"),
	)
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		err = errors.Join(err, os.Symlink(fmt.Sprint("fd/", fd), "dev/"+name))
	}
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "kmsg": {1, 11}, "tty": {5, 0},
	} {
		err = errors.Join(err, unix.Mknod("dev/"+name, unix.S_IFCHR|0o666, int(unix.Mkdev(number[0], number[1]))))
	}
	return err
}

// mountProc makes /proc/sys read-only, apart from the settings of the machine's own network namespace.
func mountProc() error {
	err := errors.Join(
		mountNew("proc", "proc", 0, ""),
		mount("proc/sys", "proc/sys", "", unix.MS_BIND, ""),
		mount("proc/sys/net", "proc/sys/net", "", unix.MS_BIND, ""),
		remountReadOnly("proc/sys"),
	)
	for name, value := range kubeletSettings {
		file := "run/" + strings.ReplaceAll(name, "/", ".")
		err = errors.Join(err, os.WriteFile(file, []byte(value+"\n"), 0o644), bindReadOnly(file, "proc/sys/"+name), os.Remove(file))
	}
	return err
}

// mountCgroups mounts each hierarchy with the machine's group as its root.
func mountCgroups(group cgroup.Group) error {
	const root = "sys/fs/cgroup"
	if len(group[0].Controllers) == 0 {
		return mountUnified(root)
	}
	err := mountNew("tmpfs", root, 0, "mode=755")
	for _, dir := range group {
		names := strings.Join(dir.Controllers, ",")
		err = errors.Join(err, mountNew("cgroup", filepath.Join(root, names), 0, names))
	}
	return err
}

// mountUnified also moves this process out of the root, which can give controllers to pods only while it has no process.
func mountUnified(root string) error {
	if err := mountNew("cgroup2", root, 0, ""); err != nil {
		return err
	}
	group := cgroup.Group{{Path: root}}
	system := group.Child("system")
	return errors.Join(system.Create(), system.Join(), group.Delegate())
}

func mountNew(kind, target string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return mount(kind, target, kind, flags, options)
}

func bindReadOnly(source, target string) error {
	if err := mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return remountReadOnly(target)
}

func remountReadOnly(target string) error {
	return mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s on the machine's %s: %w", source, target, err)
	}
	return nil
}
