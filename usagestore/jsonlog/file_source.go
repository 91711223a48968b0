package jsonlog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

// A task decodes lines until it has either as many bytes or as many lines.
const (
	taskBytes = 128 << 10
	taskLines = 1024
)

// fileSource reads the lines that a file had when it was opened, even if it is renamed.
type fileSource struct {
	file *os.File
	size int64
}

func openFileSource(ctx context.Context, config Config) (source, error) {
	f, err := open(config.Path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	s := &fileSource{file: f}
	if err := s.measure(ctx, config); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return s, nil
}

// measure takes the size under the lock, so that it is not in the middle of a write.
func (s *fileSource) measure(ctx context.Context, config Config) error {
	if err := lock(ctx, s.file, disk.Shared, config.LockTimeout); err != nil {
		return err
	}
	info, err := statRegular(s.file)
	if err == nil {
		s.size = info.Size()
	}
	return errors.Join(err, disk.Unlock(s.file))
}

func (s *fileSource) all(context.Context) iter.Seq2[task, error] {
	return func(yield func(task, error) bool) {
		in := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.size), int(min(s.size, taskBytes)))
		for offset, number := int64(0), int64(1); offset < s.size; {
			buffer := make([]byte, 0, min(s.size-offset, taskBytes+4*typicalLine))
			var lines []span
			for ; offset < s.size && len(buffer) < taskBytes && len(lines) < taskLines; number++ {
				text, length, err := disk.ReadLine(in, &buffer)
				if err != nil {
					yield(nil, s.explain(err))
					return
				}
				lines, offset = append(lines, span{text, offset, length, number}), offset+length
			}
			if !yield(func() ([]entry, error) { return decodeLines(lines), nil }, nil) {
				return
			}
		}
	}
}

// again reads neighbouring lines with one system call. As a rule, all of them are.
func (s *fileSource) again(places []string) ([]entry, error) {
	from, last := spanAt(slices.Min(places)).offset, spanAt(slices.Max(places))
	length := last.offset + last.length - from
	if half := len(places) / 2; half > 0 && length > int64(len(places))*4*typicalLine {
		first, err := s.again(places[:half])
		if err != nil {
			return nil, err
		}
		second, err := s.again(places[half:])
		return append(first, second...), err
	}

	buffer := make([]byte, length)
	if _, err := s.file.ReadAt(buffer, from); err != nil {
		return nil, s.explain(err)
	}
	entries := make([]entry, len(places))
	for i, place := range places {
		line := spanAt(place)
		line.text = buffer[line.offset-from:][:line.length]
		if entries[i] = line.decode(); entries[i].place != place {
			return nil, s.explain(io.EOF)
		}
	}
	return entries, nil
}

// explain names the cause when lines that were there are gone.
func (s *fileSource) explain(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s was truncated while it was being read", s.file.Name())
	}
	return err
}

func (s *fileSource) close() error { return s.file.Close() }
