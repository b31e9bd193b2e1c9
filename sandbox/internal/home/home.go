// Package home owns a sandbox's folder: what is in it, and the lock that says that a sandbox runs there.
package home

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"slipway.dev/slipway/sandbox/internal/cgroup"
)

// ErrLocked means that a sandbox is starting or running in the folder.
var ErrLocked = errors.New("a sandbox runs in this folder")

// Dir is the absolute path of a sandbox's folder. It may hold other files too, which are left alone.
type Dir string

// Find returns $SLIPWAY_SANDBOX_DIR, or else a folder in the user's cache.
func Find() (Dir, error) {
	dir := os.Getenv("SLIPWAY_SANDBOX_DIR")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set SLIPWAY_SANDBOX_DIR", err)
		}
		dir = filepath.Join(cache, "slipway", "sandbox")
	}
	dir, err := filepath.Abs(dir)
	if strings.ContainsRune(dir, filepath.ListSeparator) {
		return "", fmt.Errorf("KUBECONFIG cannot name a file in %s, since %q separates its paths; set SLIPWAY_SANDBOX_DIR to another folder",
			dir, filepath.ListSeparator)
	}
	return Dir(dir), err
}

// Kubeconfig returns the path of the admin cluster's kubeconfig.
func (d Dir) Kubeconfig() string { return filepath.Join(string(d), "kubeconfig") }

// State returns the private folder that holds everything else.
func (d Dir) State() string { return filepath.Join(string(d), "state") }

// Control returns the path of the file that says how to reach the supervisor. It exists once the sandbox is ready.
func (d Dir) Control() string { return filepath.Join(d.State(), "control.json") }

// Log returns the path of the supervisor's log.
func (d Dir) Log() string { return filepath.Join(d.State(), "supervisor.log") }

// cgroupFile names the control group of the sandbox's real machines, which lies outside the folder.
func (d Dir) cgroupFile() string { return filepath.Join(d.State(), "cgroup.json") }

// CreateCgroup makes a control group that is removed with the sandbox's files, even if the sandbox is killed.
func (d Dir) CreateCgroup() (cgroup.Group, error) {
	parent, err := cgroup.Parent()
	if err != nil {
		return nil, err
	}
	group := parent.Child("slipway-" + strings.ToLower(rand.Text()[:10]))
	data, err := json.Marshal(group)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(d.cgroupFile(), data, 0o600); err != nil {
		return nil, err
	}
	if err := group.Create(); err != nil {
		return nil, err
	}
	return group, group.Delegate()
}

// lockFile holds the supervisor's process ID, and the supervisor keeps it locked. Its presence also shows that the
// kubeconfig and the state folder beside it belong to a sandbox.
func (d Dir) lockFile() string { return filepath.Join(string(d), "sandbox.lock") }

// Claim locks the folder for a new sandbox and deletes the files of one that was killed. The lock lasts until every copy
// of the returned file is closed.
func (d Dir) Claim() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("%w; set SLIPWAY_SANDBOX_DIR to a folder that you can write to", err)
	}
	for _, path := range []string{d.Kubeconfig(), d.State()} {
		if exists(path) && !exists(d.lockFile()) {
			return nil, fmt.Errorf("%s exists and is not a sandbox's; move it, or set SLIPWAY_SANDBOX_DIR to another folder", path)
		}
	}
	lock, err := d.lock(os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(lock.Truncate(0), d.clear(), os.Mkdir(d.State(), 0o700)); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// Supervisor reports whether a sandbox holds the folder, and its process ID, which is 0 until it has one.
func (d Dir) Supervisor() (pid int, held bool) {
	file, err := os.Open(d.lockFile())
	if err != nil {
		return 0, false
	}
	defer func() { _ = file.Close() }()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		return 0, false
	}
	data, _ := os.ReadFile(d.lockFile())
	pid, _ = strconv.Atoi(string(data))
	return pid, true
}

// Remove deletes the files of a sandbox that has ended, and the folder if that leaves it empty.
func (d Dir) Remove() error {
	lock, err := d.lock(0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := d.clear(); err != nil {
		return err
	}
	if err := os.Remove(d.lockFile()); err != nil {
		return err
	}
	_ = syscall.Rmdir(string(d))
	return nil
}

// checkOwner keeps root from running the scripts, and following the links, that another user could put into the folder.
func (d Dir) checkOwner() error {
	info, err := os.Stat(string(d))
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	if info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0 {
		return fmt.Errorf("a user other than root can write to %s; set SLIPWAY_SANDBOX_DIR to a folder that is root's alone", d)
	}
	return nil
}

func (d Dir) lock(flag int) (*os.File, error) {
	if err := d.checkOwner(); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(d.lockFile(), flag|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("locking %s: %w", d.lockFile(), err)
	}
	return file, nil
}

// clear removes the control group first, because that waits until no machine can write to the state folder any more.
func (d Dir) clear() error {
	var group cgroup.Group
	if data, err := os.ReadFile(d.cgroupFile()); err == nil && json.Unmarshal(data, &group) == nil {
		if err := group.Remove(); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(d.Kubeconfig()), os.RemoveAll(d.State()))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
