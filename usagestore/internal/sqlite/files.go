package sqlite

import (
	"errors"
	"io/fs"
	"os"
)

// files identifies the files that a connection has open. SQLite goes on writing to them
// when they are deleted, and reports no error.
type files struct{ database, wal, index file }

type file struct {
	path string
	info fs.FileInfo // nil if there was no such file
}

// identify opens nothing: closing a descriptor would drop SQLite's locks on that file.
func identify(path string) *files {
	stat := func(path string) file {
		info, _ := os.Stat(path)
		return file{path, info}
	}
	return &files{stat(path), stat(path + "-wal"), stat(path + "-shm")}
}

func (f file) moved() bool {
	if f.info == nil {
		return false
	}
	now, err := os.Stat(f.path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(f.info, now)
}

// The methods of files take nil for no files.
func (f *files) moved() bool { return f != nil && (f.database.moved() || f.wal.moved()) }

func (f *files) databaseMoved() bool { return f != nil && f.database.moved() }

// removeOrphans deletes the WAL and its index if the database has left them behind. SQLite
// would apply them to the next file of that name, and corrupt it.
func (f *files) removeOrphans() {
	if !f.databaseMoved() {
		return
	}
	for _, orphan := range []file{f.wal, f.index} {
		if orphan.info != nil && !orphan.moved() {
			_ = os.Remove(orphan.path) // another process may have been quicker
		}
	}
}
