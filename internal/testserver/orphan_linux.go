package testserver

import "syscall"

// DieWithParent returns the attributes of a child that must not outlive a test run
// that crashes.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT} }
