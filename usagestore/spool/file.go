package spool

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

// errTaken means that another process holds a file, or has moved it.
var errTaken = errors.New("the spool file is held by another process")

// lockedFile is a file whose lock we hold.
type lockedFile struct{ *os.File }

// Close gives the lock up first. Closing alone would leave it with any child process that is
// just starting, which has a copy of the descriptor until it executes its program.
func (f *lockedFile) Close() error {
	_ = disk.Unlock(f.File) // it fails only for a closed file
	return f.File.Close()
}

// own opens path and takes its lock, without waiting.
func own(path string, flags int) (*lockedFile, error) {
	opened, err := os.OpenFile(path, flags, disk.FileMode) //nolint:gosec // the directory is the user's choice
	if errors.Is(err, fs.ErrNotExist) && flags&os.O_CREATE == 0 {
		return nil, errTaken
	}
	if err != nil {
		return nil, err
	}
	f := &lockedFile{opened}
	if err := lockAt(opened, path); err != nil {
		_ = f.Close() // nothing was written
		return nil, err
	}
	return f, nil
}

// lockAt locks f, and checks that its last owner did not rename or replace it.
func lockAt(f *os.File, path string) error {
	locked, err := disk.TryLock(f, disk.Exclusive)
	if !locked {
		return cmp.Or(err, errTaken)
	}
	opened, err := f.Stat()
	if err != nil {
		return err
	}
	if named, err := disk.StillAt(opened, path); named == nil {
		return cmp.Or(err, errTaken)
	}
	return nil
}

// create returns a locked file to append to. If the one that name gives is held, it
// takes a name from otherName rather than wait.
func create(dir, name string, otherName func() string) (*lockedFile, error) {
	if err := disk.MakeDir(dir); err != nil {
		return nil, err
	}
	for {
		f, err := own(filepath.Join(dir, name), os.O_RDWR|os.O_APPEND|os.O_CREATE)
		if err == nil {
			disk.ShareWithGroup(f.Name())
		}
		if !errors.Is(err, errTaken) {
			return f, err
		}
		name = otherName()
	}
}

// move renames a file, unless someone holds it.
func move(from, to string) (bool, error) {
	f, err := own(from, os.O_RDWR)
	if errors.Is(err, errTaken) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	err = os.Rename(from, to)
	return err == nil, errors.Join(err, f.Close())
}
