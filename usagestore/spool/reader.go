package spool

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

// Reader works through the files that nobody else holds, one batch of lines at a
// time: call Next, deal with the lines, call Consume. Unlike the other types, it
// serves one goroutine at a time.
//
// It keeps the lock of its current file between batches, and only remembers how
// far it got. So its time is linear in the size of the spool, and its memory
// constant.
type Reader struct {
	dir     *Dir
	claimed []string // found by the last scan, and not yet opened
	current *cursor
	warned  map[string]bool
	skipped error // why the last scan's latest unusable file was passed over
}

// NewReader returns a reader that holds no file yet.
func (d *Dir) NewReader() *Reader { return &Reader{dir: d, warned: map[string]bool{}} }

// Next returns up to limit lines of one file, without their line ends, or none if
// the spool has none left. It skips blank lines, and moves those over
// [MaxLineBytes] to rejected/. The lines are valid until the next call, and come
// again unless they are consumed.
func (r *Reader) Next(limit int) ([][]byte, error) {
	for {
		more, err := r.More()
		if !more {
			return nil, err
		}
		lines, err := r.current.read(limit)
		if err != nil || len(lines) > 0 {
			return lines, err
		}
		if err := r.Consume(); err != nil {
			return nil, err
		}
	}
}

// Consume declares the lines of the last Next dealt with. A file is deleted when
// all its lines are.
func (r *Reader) Consume() error {
	if r.current == nil || !r.current.advance() {
		return nil
	}
	return r.closeCurrent()
}

// More reports whether there is a file left for this reader.
func (r *Reader) More() (bool, error) {
	if r.open() {
		return true, nil
	}
	if err := r.scan(); err != nil {
		return false, err
	}
	return r.open(), nil
}

// Skipped returns why a file that is in the spool now cannot be replayed, or nil.
func (r *Reader) Skipped() error { return r.skipped }

// Release gives the current file up, with just the lines that were not consumed.
// The reader can be used again.
func (r *Reader) Release() error {
	r.claimed = nil
	if r.current == nil {
		return nil
	}
	return r.closeCurrent()
}

func (r *Reader) closeCurrent() error {
	c := r.current
	r.current = nil
	return c.close()
}

// scan claims the writers' files by renaming them, which makes their writers start
// new ones. It holds each lock only that long, since a Perl writer may be waiting.
func (r *Reader) scan() error {
	files, err := list(r.dir.path, spoolName)
	r.skipped = nil
	renamed := false
	for _, file := range files {
		path := filepath.Join(r.dir.path, file.Name())
		if strings.HasSuffix(path, ".jsonl") {
			claimed := claimedName(path)
			ok, err := move(path, claimed)
			if !ok {
				r.skip(path, err)
				continue
			}
			path, renamed = claimed, true
		}
		r.claimed = append(r.claimed, path)
	}
	if err == nil && renamed {
		return disk.SyncDir(r.dir.path)
	}
	return err
}

func (r *Reader) open() bool {
	for r.current == nil && len(r.claimed) > 0 {
		path := r.claimed[0]
		r.claimed = r.claimed[1:]
		f, err := own(path, os.O_RDWR)
		if err == nil {
			r.current, err = newCursor(r.dir, f)
		}
		r.skip(path, err)
	}
	return r.current != nil
}

// skip warns, once, of a file that cannot be used. It must not hold up the others.
func (r *Reader) skip(path string, err error) {
	if err == nil || errors.Is(err, errTaken) {
		return
	}
	r.skipped = err
	if !r.warned[path] {
		r.warned[path] = true
		r.dir.log.Warn("usage spool: a file cannot be replayed", "error", err)
	}
}
