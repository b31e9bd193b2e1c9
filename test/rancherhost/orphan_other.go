//go:build !linux

package rancherhost

import "syscall"

// endWithTest can do nothing here: only Linux signals a process when its parent dies.
func endWithTest(*syscall.SysProcAttr) {}
