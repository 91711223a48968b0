//go:build !(darwin || dragonfly || freebsd || linux || netbsd || openbsd)

package disk

import (
	"errors"
	"os"
)

// HaveFlock says whether the system has flock(2).
const HaveFlock = false

// TryLock fails on this system.
func TryLock(*os.File, Lock) (bool, error) { return false, errors.ErrUnsupported }

// Unlock fails on this system.
func Unlock(*os.File) error { return errors.ErrUnsupported }

// ShareWithGroup does nothing on this system.
func ShareWithGroup(string) {}
