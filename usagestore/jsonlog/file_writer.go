package jsonlog

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// typicalLine is room for most events.
const typicalLine = 768

// fileWriter appends lines to one file, and follows the path when that file is rotated.
type fileWriter struct {
	config    Config
	committer committer

	// These belong to the commit that is running.
	file   *os.File // nil until it is opened, and after a failure
	opened fs.FileInfo
	end    int64 // the size of file after our last line
}

func newFileWriter(config Config) *fileWriter {
	w := &fileWriter{config: config}
	w.committer.commit = w.commit
	return w
}

func (w *fileWriter) prepare() error { return w.committer.add(nil) }

func (w *fileWriter) write(r *record.Record) error {
	return w.committer.add(appendLine(make([]byte, 0, typicalLine), r, newID()))
}

// commit syncs after it has unlocked, so that no other process waits for our fsync.
func (w *fileWriter) commit(lines []byte) error {
	size, err := w.lock()
	if err == nil {
		err = w.append(lines, size)
	}
	if err == nil {
		err = unknownOutcome(disk.Unlock(w.file))
	}
	if err == nil && !w.config.DisableFsync {
		err = unknownOutcome(w.file.Sync())
	}
	if err != nil {
		_ = w.close() // which unlocks; the next commit starts afresh
	}
	return err
}

// lock locks the file that is at the path now, and returns its size.
func (w *fileWriter) lock() (size int64, err error) {
	for {
		if w.file == nil {
			if err := w.open(); err != nil {
				return 0, err
			}
		}
		if err := lock(context.Background(), w.file, disk.Exclusive, w.config.LockTimeout); err != nil {
			return 0, err
		}
		named, err := disk.StillAt(w.opened, w.config.Path)
		if err != nil {
			return 0, err
		}
		if named != nil {
			return named.Size(), nil
		}
		_ = w.close() // it has been rotated, and has nothing of ours to sync
	}
}

// open leaves the rights of a file that exists as they are.
func (w *fileWriter) open() (err error) {
	const flags = os.O_RDWR | os.O_APPEND
	w.file, err = create(w.config.Path, flags)
	if errors.Is(err, fs.ErrExist) {
		w.file, err = open(w.config.Path, flags|os.O_CREATE) // it may be gone again, or be a link to nothing
	}
	if err != nil {
		return err
	}
	w.end = 0
	if w.opened, err = statRegular(w.file); err != nil || w.config.DisableFsync {
		return err
	}
	return disk.SyncDir(filepath.Dir(w.config.Path)) // whoever made the file may not have
}

// append adds all of lines to a file of that size, or none.
func (w *fileWriter) append(lines []byte, size int64) error {
	if size != w.end { // another process has written, and may have died doing so
		torn, err := disk.Torn(w.file, size)
		if err != nil && !errors.Is(err, io.EOF) { // rotation truncates without the lock
			return err
		}
		if torn {
			lines = append([]byte{'\n'}, lines...)
		}
	}
	n, err := w.file.Write(lines)
	if err == nil {
		w.end = size + int64(n)
	} else if failure := w.takeBack(n); failure != nil {
		return unknownOutcome(errors.Join(err, failure))
	}
	return err
}

// takeBack removes the bytes that a write on a full disk did add.
func (w *fileWriter) takeBack(n int) error {
	if n == 0 {
		return nil
	}
	info, err := w.file.Stat()
	if err != nil {
		return err
	}
	return w.file.Truncate(max(info.Size()-int64(n), 0))
}

func (w *fileWriter) close() error {
	f := w.file
	if w.file = nil; f == nil {
		return nil
	}
	_ = disk.Unlock(f) // a child process that is just starting has the descriptor too, and would keep the lock
	return f.Close()
}
