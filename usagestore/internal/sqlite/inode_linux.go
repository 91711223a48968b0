package sqlite

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// surelyInPlace reports whether the path still names the file, without asking for its times.
// Once those have been read, Linux stamps the next write afresh, and the sync of that write
// takes a third longer.
func (f file) surelyInPlace() bool {
	var now unix.Statx_t
	before, ok := f.info.Sys().(*syscall.Stat_t)
	if !ok || unix.Statx(unix.AT_FDCWD, f.path, 0, unix.STATX_INO, &now) != nil {
		return false
	}
	return now.Ino == before.Ino && unix.Mkdev(now.Dev_major, now.Dev_minor) == uint64(before.Dev) //nolint:unconvert // Dev is narrower on some processors
}
