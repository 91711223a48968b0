package spool

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

// MaxLineBytes is the longest line that a [Reader] returns. A batch also ends
// early once it holds this much.
const MaxLineBytes = disk.MaxLineBytes

// cursor is a position in a claimed file whose lock we hold.
type cursor struct {
	dir  *Dir
	file *lockedFile
	size int64

	consumed int64 // the lines before this offset are dealt with
	returned int64 // the end of the last batch

	in    *bufio.Reader
	batch []byte
}

func newCursor(dir *Dir, f *lockedFile) (*cursor, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &cursor{dir: dir, file: f, size: info.Size(), in: bufio.NewReaderSize(nil, 32<<10)}, nil
}

func (c *cursor) section(from, to int64) io.Reader { return io.NewSectionReader(c.file, from, to-from) }

// read returns the next batch. It is empty at the end of the file, and after a
// line that was too long.
func (c *cursor) read(limit int) ([][]byte, error) {
	c.in.Reset(c.section(c.consumed, c.size))
	c.returned, c.batch = c.consumed, c.batch[:0]

	var lines [][]byte
	for len(lines) < limit && len(c.batch) < MaxLineBytes && c.returned < c.size {
		line, length, err := disk.ReadLine(c.in, &c.batch)
		switch {
		case err != nil:
			return nil, err
		case length > MaxLineBytes && len(lines) > 0:
			return lines, nil
		case length > MaxLineBytes:
			return nil, c.rejectLong(length)
		}
		c.returned += length
		if line = disk.TrimLine(line); len(line) > 0 {
			lines = append(lines, line)
		}
	}
	return lines, nil
}

func (c *cursor) rejectLong(length int64) error {
	line := io.MultiReader(c.section(c.returned, c.returned+length), strings.NewReader("\n"))
	if err := c.dir.reject(line); err != nil {
		return err
	}
	c.dir.log.Warn("usage spool: a line is too long, and is kept under rejected/", "bytes", length)
	c.returned += length
	return nil
}

// advance consumes the last batch, and reports whether that was the end.
func (c *cursor) advance() bool {
	c.consumed = c.returned
	return c.consumed == c.size
}

// close removes the consumed lines and lets go of the lock.
func (c *cursor) close() error {
	var err error
	switch c.consumed {
	case c.size:
		err = errors.Join(os.Remove(c.file.Name()), disk.SyncDir(c.dir.path))
	case 0:
	default:
		err = c.trim()
	}
	return errors.Join(err, c.file.Close())
}

// trim replaces the file with what is left of it. A crash leaves the old file or
// the new one, each of them whole.
func (c *cursor) trim() error {
	path := filepath.Join(c.dir.path, temporaryName())
	rest, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, disk.FileMode) //nolint:gosec // our own name
	if err != nil {
		return err
	}
	disk.ShareWithGroup(path)
	_, err = io.Copy(rest, c.section(c.consumed, c.size))
	err = errors.Join(err, rest.Sync(), rest.Close())
	if err == nil {
		err = os.Rename(path, c.file.Name())
	}
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return disk.SyncDir(c.dir.path)
}
