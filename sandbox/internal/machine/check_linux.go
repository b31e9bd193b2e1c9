package machine

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"slipway.dev/slipway/sandbox/internal/cgroup"
)

// Check names each right or feature that this process lacks for starting machines. It changes nothing.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("they need root; run the command with sudo, or leave out --real")
	}
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	for _, capability := range []struct {
		name string
		bit  uint
	}{
		{"SYS_ADMIN", unix.CAP_SYS_ADMIN}, {"NET_ADMIN", unix.CAP_NET_ADMIN}, {"SYS_CHROOT", unix.CAP_SYS_CHROOT},
		{"MKNOD", unix.CAP_MKNOD}, {"SETPCAP", unix.CAP_SETPCAP},
	} {
		if sets[0].Effective&(1<<capability.bit) == 0 {
			err = errors.Join(err, fmt.Errorf("this process lacks CAP_%s; in a container, make it privileged", capability.name))
		}
	}
	parent, missing := cgroup.Parent()
	err = errors.Join(err, missing)
	for _, dir := range parent {
		if denied := unix.Access(dir.Path, unix.W_OK); denied != nil {
			err = errors.Join(err, fmt.Errorf("no control group can be made in %s: %w; mount it writable", dir.Path, denied))
		}
	}
	if runtime.NumCPU() < 2 {
		err = errors.Join(err, errors.New("kubeadm needs 2 CPUs, and this process may use only one"))
	}
	return err
}
