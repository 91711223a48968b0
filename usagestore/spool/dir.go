package spool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

// Dir is a spool directory. It is safe for concurrent use, and holds no file open.
type Dir struct {
	path string
	log  *slog.Logger

	appending sync.Mutex // keeps this Dir's appends in one file
}

// New returns the spool at path, which is created when first needed. The logger
// hears of faults that have no caller to go to; nil means [slog.Default]. On a
// system without flock the error is [errors.ErrUnsupported].
func New(path string, logger *slog.Logger) (*Dir, error) {
	if !disk.HaveFlock {
		return nil, fmt.Errorf("a spool needs flock, which %s lacks: %w", runtime.GOOS, errors.ErrUnsupported)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return &Dir{path: path, log: cmp.Or(logger, slog.Default())}, nil
}

// Create makes the directory and its parents, if they are missing.
func (d *Dir) Create() error { return disk.MakeDir(d.path) }

// Append adds lines, each ending in a newline, and returns once they are on disk.
// If it fails, it has added none, and earlier lines are unharmed.
func (d *Dir) Append(lines []byte) error { return d.appendTo(d.path, bytes.NewReader(lines)) }

// Reject is Append for lines that must not be replayed: they go under rejected/.
func (d *Dir) Reject(lines []byte) error { return d.reject(bytes.NewReader(lines)) }

func (d *Dir) reject(lines io.Reader) error {
	if err := disk.MakeDir(d.rejected()); err != nil {
		return err
	}
	disk.ShareWithGroup(d.rejected())
	return d.appendTo(d.rejected(), lines)
}

func (d *Dir) rejected() string { return filepath.Join(d.path, "rejected") }

func (d *Dir) appendTo(dir string, lines io.Reader) (err error) {
	d.appending.Lock()
	defer d.appending.Unlock()

	f, err := create(dir, processName(), uniqueName)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()

	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	torn, err := disk.Torn(f, size)
	if err != nil {
		return err
	}
	if torn {
		lines = io.MultiReader(bytes.NewReader([]byte{'\n'}), lines)
	}

	_, err = io.Copy(f, lines)
	if err == nil {
		err = f.Sync()
	}
	if err == nil { // always: whoever made the file may have died before doing this
		err = disk.SyncDir(dir)
	}
	if err != nil {
		return errors.Join(err, f.Truncate(size))
	}
	return nil
}

// Restore moves the files under rejected/ back into the spool, to be tried again
// after the cause has been mended. It returns how many it moved.
func (d *Dir) Restore() (moved int, err error) {
	files, err := list(d.rejected(), spoolName)
	if err != nil || len(files) == 0 {
		return 0, err
	}
	for _, file := range files {
		ok, err := move(filepath.Join(d.rejected(), file.Name()), filepath.Join(d.path, uniqueName()))
		if err != nil {
			return moved, err
		}
		if ok {
			moved++
		}
	}
	return moved, errors.Join(disk.SyncDir(d.path), disk.SyncDir(d.rejected()))
}

// Backlog measures the files in the spool, whoever owns them, but for rejected/.
func (d *Dir) Backlog() (files int, size int64, err error) {
	entries, err := list(d.path, spoolName, notesName)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // else it has just been consumed
			files++
			size += info.Size()
		}
	}
	return files, size, err
}

// list returns the files in dir whose names are of one of the kinds, sorted by name.
func list(dir string, kinds ...*regexp.Regexp) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var files []fs.DirEntry
	for _, entry := range entries {
		matches := func(kind *regexp.Regexp) bool { return kind.MatchString(entry.Name()) }
		if entry.Type().IsRegular() && slices.ContainsFunc(kinds, matches) {
			files = append(files, entry)
		}
	}
	return files, err
}
