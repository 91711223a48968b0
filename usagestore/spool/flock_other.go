//go:build !(darwin || dragonfly || freebsd || linux || netbsd || openbsd)

package spool

import (
	"errors"
	"os"
)

const haveFlock = false

func tryLock(*os.File) error { return errors.ErrUnsupported }

func unlock(*os.File) {}

func shareWithGroup(string) {}
