//go:build darwin || dragonfly || freebsd || linux || netbsd || openbsd

package disk

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ShareWithGroup gives a new file or directory the group of its parent, and that group's
// rights there, whatever the umask. If it cannot have that group, it stays private.
func ShareWithGroup(path string) {
	const groupRights = 0o070
	parent, err := os.Stat(filepath.Dir(path))
	if err != nil || parent.Mode()&groupRights == 0 {
		return
	}
	own, err := os.Lstat(path)
	if err != nil || own.Mode()&fs.ModeSymlink != 0 {
		return
	}
	mode := FileMode | parent.Mode()&0o060
	if own.IsDir() {
		mode = dirMode | parent.Mode()&(groupRights|fs.ModeSetgid)
	}
	if os.Lchown(path, -1, int(parent.Sys().(*syscall.Stat_t).Gid)) == nil {
		_ = os.Chmod(path, mode) // it fails for another account's file, which has its rights already
	}
}
