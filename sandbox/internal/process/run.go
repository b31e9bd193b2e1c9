package process

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// Run runs a command to its end. Its error quotes the end of the command's output.
func Run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, lastLines(out))
	}
	return nil
}
