package jsonlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
	"github.com/tollgate/tollgate/usagestore/jsonlog/internal/extsort"
)

// dirSource reads the files of a directory in the order of their names, which are its places.
type dirSource struct {
	dir *os.File
}

func openDirSource(config Config) (source, error) {
	dir, err := open(config.Path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return dirSource{dir}, nil
}

func (s dirSource) all(ctx context.Context) iter.Seq2[task, error] {
	return tasksFor(extsort.Sort(s.names(ctx), extsort.Options{}), s.again)
}

// names yields those of the events' files, in any order.
func (s dirSource) names(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for {
			files, err := s.dir.ReadDir(1024)
			if err == nil {
				err = context.Cause(ctx)
			}
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield("", err)
				}
				return
			}
			for _, file := range files {
				name := file.Name()
				isEvent := file.Type()&^fs.ModeSymlink == 0 && name[0] != '.' && strings.HasSuffix(name, extension)
				if isEvent && !yield(name, nil) {
					return
				}
			}
		}
	}
}

// again passes over a file that has been removed since it was listed. One that cannot be opened
// is an error: it is an event that the sums would lack.
func (s dirSource) again(names []string) ([]entry, error) {
	entries := make([]entry, 0, len(names))
	var text bytes.Buffer
	for _, name := range names {
		path := filepath.Join(s.dir.Name(), name)
		switch err := readFile(path, &text); {
		case errors.Is(err, fs.ErrNotExist):
			if err := s.checkInPlace(); err != nil {
				return nil, err
			}
		case err != nil:
			return nil, err
		case text.Len() > 0 || !isNew(path):
			entries = append(entries, decodeFile(name, text.Bytes()))
		}
	}
	return entries, nil
}

func readFile(path string, text *bytes.Buffer) error {
	f, err := open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	text.Reset()
	_, err = text.ReadFrom(io.LimitReader(f, disk.MaxLineBytes+1))
	return errors.Join(err, f.Close())
}

func (s dirSource) checkInPlace() error {
	opened, err := s.dir.Stat()
	if err != nil {
		return err
	}
	named, err := disk.StillAt(opened, s.dir.Name())
	if named == nil && err == nil {
		return fmt.Errorf("%s was moved while it was being read", s.dir.Name())
	}
	return err
}

// isNew reports whether an empty file may be one that its writer has only just created.
func isNew(path string) bool {
	info, err := os.Stat(path)
	return err != nil || time.Since(info.ModTime()) < time.Minute
}

func decodeFile(name string, text []byte) entry {
	e, err := entry{place: name}, errTooLong
	if len(text) <= disk.MaxLineBytes {
		e.record, err = decode(disk.TrimLine(text))
	}
	if err != nil {
		e.unreadable = fmt.Errorf("%s: %w", name, err)
	}
	return e
}

func (s dirSource) close() error { return s.dir.Close() }
