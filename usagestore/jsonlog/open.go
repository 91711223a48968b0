package jsonlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

// create makes a file that must not exist yet, and its directory if that is missing.
func create(path string, flags int) (*os.File, error) {
	flags |= os.O_CREATE | os.O_EXCL
	f, err := open(path, flags)
	if errors.Is(err, fs.ErrNotExist) {
		if err = disk.MakeDir(filepath.Dir(path)); err == nil {
			f, err = open(path, flags)
		}
	}
	if err == nil {
		disk.ShareWithGroup(path)
	}
	return f, err
}

// open does not hang on a named pipe. That flag also spares package os four system calls.
func open(path string, flags int) (*os.File, error) {
	return os.OpenFile(path, flags|syscall.O_NONBLOCK, disk.FileMode) //nolint:gosec // the path is the user's choice
}

// statRegular refuses what is not a plain file.
func statRegular(f *os.File) (fs.FileInfo, error) {
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", f.Name())
	}
	return info, err
}

// lock waits for the flock of f. It polls, since nothing can interrupt a flock that blocks.
func lock(ctx context.Context, f *os.File, kind disk.Lock, timeout time.Duration) error {
	began := time.Now()
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 2*time.Millisecond) {
		locked, err := disk.TryLock(f, kind)
		switch {
		case locked, err != nil:
			return err
		case time.Since(began) >= timeout:
			return fmt.Errorf("%s has been locked by another process for %v", f.Name(), timeout)
		case !await.Sleep(ctx, pause):
			return context.Cause(ctx)
		}
	}
}
