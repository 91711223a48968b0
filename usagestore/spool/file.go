package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// What we create is private, unless its directory is open to a group.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// errTaken means that another process holds a file, or has moved it.
var errTaken = errors.New("the spool file is held by another process")

// lockedFile is a file whose lock we hold.
type lockedFile struct{ *os.File }

// Close gives the lock up first. Closing alone would leave it with any child process that is
// just starting, which has a copy of the descriptor until it executes its program.
func (f *lockedFile) Close() error {
	unlock(f.File)
	return f.File.Close()
}

// own opens path and takes its lock, without waiting.
func own(path string, flags int) (*lockedFile, error) {
	opened, err := os.OpenFile(path, flags, fileMode) //nolint:gosec // the directory is the user's choice
	if errors.Is(err, fs.ErrNotExist) && flags&os.O_CREATE == 0 {
		return nil, errTaken
	}
	if err != nil {
		return nil, err
	}
	f := &lockedFile{opened}
	err = tryLock(opened)
	if err == nil {
		err = stillAt(opened, path)
	}
	if err != nil {
		_ = f.Close() // nothing was written
		return nil, err
	}
	return f, nil
}

// stillAt checks that the last owner of f did not rename or replace it.
func stillAt(f *os.File, path string) error {
	opened, err := f.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(opened, named) {
		return errTaken
	}
	return err
}

// create returns a locked file to append to. If the one that name gives is held, it
// takes a name from otherName rather than wait.
func create(dir, name string, otherName func() string) (*lockedFile, error) {
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	for {
		f, err := own(filepath.Join(dir, name), os.O_RDWR|os.O_APPEND|os.O_CREATE)
		if err == nil {
			shareWithGroup(f.Name())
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

// makeDir is os.MkdirAll, with each new entry synced.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(path string) error {
	dir, err := os.Open(path) //nolint:gosec // the directory is the user's choice
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
