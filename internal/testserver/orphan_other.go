//go:build !linux

package testserver

import "syscall"

// DieWithParent returns plain attributes: only Linux can tie a child to its parent.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
