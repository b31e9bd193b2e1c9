//go:build !linux

package machine

import (
	"errors"
	"syscall"
)

var errUnsupported = errors.New("they need Linux; leave out --real")

// Check says that machines cannot run on this system.
func Check() error { return errUnsupported }

// Boot says that machines cannot run on this system.
func Boot(string) error { return errUnsupported }

func inNewNamespaces() *syscall.SysProcAttr { return nil }
