package extsort

import (
	"bufio"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// mergeBytes is the memory that the buffers of all runs share.
const mergeBytes = 2 << 20

// runFile holds sorted runs, one after another. A string is its length in two bytes, and then
// itself.
type runFile struct {
	file *os.File // nil until the first run
	ends []int64
}

func (f *runFile) add(run []string) (err error) {
	if f.file == nil {
		if f.file, err = os.CreateTemp("", "tollgate-sort-"); err != nil {
			return fmt.Errorf("sorting needs a temporary file: %w", err)
		}
		if err := os.Remove(f.file.Name()); err != nil { // now, so that no crash leaves it behind
			return err
		}
	}
	out := bufio.NewWriterSize(f.file, 64<<10)
	for _, text := range run {
		head := binary.BigEndian.AppendUint16(out.AvailableBuffer(), uint16(len(text))) //nolint:gosec // the strings are short
		_, _ = out.Write(append(head, text...))                                         // Flush has the error
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := f.file.Seek(0, io.SeekCurrent)
	f.ends = append(f.ends, end)
	return err
}

// merge gives the strings of all runs to yield, until that returns false.
func (f *runFile) merge(compare func(a, b string) int, yield func(string) bool) error {
	runs := &runHeap{compare: compare}
	var start int64
	for _, end := range f.ends {
		r := &run{in: bufio.NewReaderSize(io.NewSectionReader(f.file, start, end-start), mergeBytes/len(f.ends))}
		if err := r.advance(); err != nil {
			return err
		}
		heap.Push(runs, r)
		start = end
	}
	for runs.Len() > 0 && yield(runs.runs[0].head) {
		switch err := runs.runs[0].advance(); {
		case err == nil:
			heap.Fix(runs, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(runs)
		default:
			return err
		}
	}
	return nil
}

func (f *runFile) close() {
	if f.file != nil {
		_ = f.file.Close() // nothing in it is needed
	}
}

// run is a position in a run.
type run struct {
	in     *bufio.Reader
	head   string
	buffer []byte
}

func (r *run) advance() error {
	if err := r.read(2); err != nil {
		return err
	}
	err := r.read(int(binary.BigEndian.Uint16(r.buffer)))
	r.head = string(r.buffer)
	return err
}

func (r *run) read(n int) error {
	r.buffer = append(r.buffer[:0], make([]byte, n)...)
	_, err := io.ReadFull(r.in, r.buffer)
	return err
}

// runHeap is a [heap.Interface] with the run whose head comes next on top.
type runHeap struct {
	runs    []*run
	compare func(a, b string) int
}

func (h *runHeap) Len() int           { return len(h.runs) }
func (h *runHeap) Less(i, j int) bool { return h.compare(h.runs[i].head, h.runs[j].head) < 0 }
func (h *runHeap) Swap(i, j int)      { h.runs[i], h.runs[j] = h.runs[j], h.runs[i] }
func (h *runHeap) Push(r any)         { h.runs = append(h.runs, r.(*run)) }

func (h *runHeap) Pop() any {
	last := h.runs[len(h.runs)-1]
	h.runs = h.runs[:len(h.runs)-1]
	return last
}
