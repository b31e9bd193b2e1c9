package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/home"
	"slipway.dev/slipway/sandbox/internal/machine"
	"slipway.dev/slipway/sandbox/internal/programs"
)

const (
	// lockInterval is how often the folder's lock is tried, since it cannot be awaited with a context.
	lockInterval = 50 * time.Millisecond
	gracePeriod  = 20 * time.Second
)

// CheckReal names each right and program that this process lacks for real machines.
func CheckReal() error {
	if err := errors.Join(machine.Check(), programs.CheckForMachines()); err != nil {
		return fmt.Errorf("real machines cannot run here: %w", err)
	}
	return nil
}

// Up returns when a sandbox is ready in the folder, and starts one if none runs or is starting. A start that
// fails or is interrupted leaves no process and no file.
func Up(ctx context.Context, dir home.Dir, opts control.Options, progress io.Writer) error {
	if opts.Real {
		if err := CheckReal(); err != nil {
			return err
		}
		// Pods run as many users, who must be able to read the machines' files. The folders above those stay private.
		syscall.Umask(0o022)
	}
	return wait.PollUntilContextCancel(ctx, lockInterval, true, func(ctx context.Context) (bool, error) {
		lock, err := dir.Claim()
		if errors.Is(err, home.ErrLocked) {
			_, err := control.Connect(dir)
			return err == nil, nil
		} else if err != nil {
			return false, err
		}
		found, err := programs.Find(ctx, opts.Real, progress)
		if err == nil {
			err = spawn(ctx, lock, startOptions{Dir: dir, Options: opts, Programs: found}, progress)
		}
		_ = lock.Close()
		if err != nil {
			return false, errors.Join(err, dir.Remove())
		}
		return true, nil
	})
}

// Down ends the sandbox in the folder, if there is one, and deletes its files.
func Down(ctx context.Context, dir home.Dir) error {
	began := time.Now()
	err := wait.PollUntilContextTimeout(ctx, lockInterval, 2*gracePeriod, true, func(context.Context) (bool, error) {
		// The ID is read only while its process holds the lock, so it cannot belong to another process.
		if pid, _ := dir.Supervisor(); pid > 0 {
			signal := syscall.SIGTERM
			if time.Since(began) > gracePeriod {
				signal = syscall.SIGKILL
			}
			if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
				return false, err
			}
		}
		if err := dir.Remove(); !errors.Is(err, home.ErrLocked) {
			return true, err
		}
		return false, nil
	})
	if err != nil {
		return fmt.Errorf("stopping the sandbox in %s: %w", dir, err)
	}
	return nil
}
