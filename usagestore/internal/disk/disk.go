// Package disk is what the spool and the JSON log both need of files that other processes
// use too: locks, rights, directories that survive a crash, and lines of bounded length.
package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// What we create is private, unless its directory is open to a group.
const (
	FileMode = 0o600
	dirMode  = 0o700
)

// Lock is a kind of flock.
type Lock int

// The kinds.
const (
	Exclusive Lock = iota
	Shared
)

// StillAt returns the present state of an open file, or nil if path no longer names it.
func StillAt(opened fs.FileInfo, path string) (fs.FileInfo, error) {
	named, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(opened, named) {
		return nil, nil
	}
	return named, err
}

// MakeDir is os.MkdirAll, with each new entry synced.
func MakeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := MakeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}

// SyncDir makes the entries of a directory survive a power failure.
func SyncDir(path string) error {
	dir, err := os.Open(path) //nolint:gosec // the directory is the user's choice
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
