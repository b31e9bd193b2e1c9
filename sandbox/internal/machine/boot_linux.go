package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// withheld lists the capabilities whose only use is to change the host: its kernel's modules, its clock, its hardware.
var withheld = []uintptr{unix.CAP_SYS_MODULE, unix.CAP_SYS_TIME, unix.CAP_SYS_BOOT, unix.CAP_SYS_RAWIO}

// inNewNamespaces leaves out the network namespace, which is made beforehand, and that of cgroups, which Boot makes.
func inNewNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC}
}

// Boot is the machine's side of Start. It builds the root from the working folder, and becomes the machine's init.
func Boot(argument string) error {
	var spec bootSpec
	// Only the first process of a new namespace may go on, since anywhere else the mounts would be the host's.
	if os.Getpid() != 1 || json.Unmarshal([]byte(argument), &spec) != nil {
		return errors.New("this command is only for `slipway sandbox up --real` to run")
	}
	// The cgroup namespace and the bounding set belong to one thread, which must be the one that calls Exec.
	runtime.LockOSThread()
	unix.Umask(0)
	for _, step := range []func() error{
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		spec.Cgroup.Join,
		func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) },
		func() error { return unix.Sethostname([]byte(spec.Hostname)) },
		func() error { return mountRoot(spec.Kubernetes) },
		mountDevices,
		mountProc,
		func() error { return mountCgroups(spec.Cgroup) },
		enterRoot,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	for _, capability := range withheld {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return err
		}
	}
	unix.Umask(0o022)
	const program = "/usr/local/sbin/init"
	return unix.Exec(program, []string{program}, []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"})
}

// mountRoot mounts the machine's root, and makes that the working folder.
func mountRoot(kubernetes string) error {
	if err := os.Mkdir("work", 0o700); err != nil {
		return err
	}
	if err := mountNew("overlay", "root", 0, "lowerdir=lower,upperdir=upper,workdir=work"); err != nil {
		return fmt.Errorf("%w; SLIPWAY_SANDBOX_DIR must be on a local file system that is not an overlay itself", err)
	}
	err := errors.Join(
		mount("var", "root/var", "", unix.MS_BIND, ""),
		mountNew("tmpfs", "root/run", 0, "mode=755"),
		mountNew("sysfs", "root/sys", unix.MS_RDONLY, ""),
	)
	for _, name := range []string{"kubeadm", "kubectl", "kubelet"} {
		target := filepath.Join("root/usr/local/bin", name)
		err = errors.Join(err, os.WriteFile(target, nil, 0o755), bindReadOnly(filepath.Join(kubernetes, name), target))
	}
	// kubeadm checks the kernel's configuration, which many systems keep there.
	if _, missing := os.Stat("/boot"); missing == nil {
		err = errors.Join(err, bindReadOnly("/boot", "root/boot"))
	}
	return errors.Join(err, os.Chdir("root"))
}

func enterRoot() error {
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	// Pods' volumes need shared mounts. These are shared only within the machine, since the host's root is gone by now.
	return errors.Join(os.Chdir("/"), mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
}
