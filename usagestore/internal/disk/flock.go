//go:build darwin || dragonfly || freebsd || linux || netbsd || openbsd

package disk

import (
	"errors"
	"os"
	"syscall"
)

// HaveFlock says whether the system has flock(2).
const HaveFlock = true

// TryLock takes the flock of f without waiting, and reports whether it got it.
func TryLock(f *os.File, kind Lock) (bool, error) {
	how := syscall.LOCK_EX
	if kind == Shared {
		how = syscall.LOCK_SH
	}
	err := syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}

// Unlock gives the flock of f up, as closing f does too.
func Unlock(f *os.File) error {
	return os.NewSyscallError("flock", syscall.Flock(int(f.Fd()), syscall.LOCK_UN))
}
