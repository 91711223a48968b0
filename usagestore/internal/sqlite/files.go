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
	if f.info == nil || f.surelyInPlace() {
		return false
	}
	now, err := os.Stat(f.path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(f.info, now)
}

// The methods of files take nil for no files.
func (f *files) moved() bool {
	return f != nil && (f.database.moved() || f.wal.moved() || f.index.moved())
}

func (f *files) databaseMoved() bool { return f != nil && f.database.moved() }

// walIsStranded reports whether the rows in the WAL will reach the database only if this
// connection copies them there. That is so if one of the two files has moved, unless the
// database has a new WAL, whose pages the old ones must not be mixed with.
func (f *files) walIsStranded() bool {
	if f == nil || !f.wal.moved() || f.database.moved() {
		return f.databaseMoved()
	}
	successor, err := os.Stat(f.wal.path)
	return err != nil || successor.Size() == 0
}

// removeOrphans deletes the WAL and its index that a moved database has left behind. SQLite
// would apply them to the next file of that name, and corrupt it.
func (f *files) removeOrphans() {
	for _, orphan := range []file{f.wal, f.index} {
		if orphan.info != nil && !orphan.moved() {
			_ = os.Remove(orphan.path) // another process may have been quicker
		}
	}
}
