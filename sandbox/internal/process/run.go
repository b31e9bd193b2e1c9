package process

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Run runs a command to its end, in a Group of its own. Its error quotes the end of the command's output.
func Run(cmd *exec.Cmd) error {
	group, err := NewGroup()
	if err != nil {
		return err
	}
	defer group.Close()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, group.leader.Process.Pid
	cmd.WaitDelay = time.Second // The children of a command that was cancelled hold its output open until the group is closed.
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, lastLines(out))
	}
	return nil
}
