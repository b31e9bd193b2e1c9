package rancherhost

import "syscall"

// endWithTest keeps a driver, which never ends by itself, from outliving a test that was killed.
func endWithTest(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
