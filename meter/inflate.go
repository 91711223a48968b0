package meter

import (
	"compress/gzip"
	"errors"
	"io"
	"iter"
)

// inflater turns gzip.Reader, which pulls, into something that can be pushed to. It
// runs the reader as a coroutine, so that emit is called only inside write.
type inflater struct {
	input  []byte
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	err    error
}

func newInflater(emit func([]byte)) *inflater {
	f := &inflater{}
	f.resume, f.stop = iter.Pull(func(yield func(struct{}) bool) {
		f.yield = yield
		f.err = f.run(emit)
	})
	return f
}

func (f *inflater) run(emit func([]byte)) error {
	plain, err := gzip.NewReader(f)
	buffer := make([]byte, 32<<10)
	for err == nil {
		// One member at a time, or its last bytes would wait for the next one.
		plain.Multistream(false)
		var n int
		n, err = plain.Read(buffer)
		if n > 0 {
			emit(buffer[:n])
		}
		if errors.Is(err, io.EOF) {
			err = plain.Reset(f)
		}
	}
	return err
}

// Read gives the gzip reader what was written, and waits for more.
func (f *inflater) Read(p []byte) (int, error) {
	for len(f.input) == 0 {
		if !f.yield(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, f.input)
	f.input = f.input[n:]
	return n, nil
}

// ReadByte keeps the gzip reader from buffering past the end of a member.
func (f *inflater) ReadByte() (byte, error) {
	var b [1]byte
	_, err := f.Read(b[:])
	return b[0], err
}

func (f *inflater) write(p []byte) error {
	f.input = p
	f.resume()
	f.input = nil
	return f.err
}

// close reports whether the input was whole.
func (f *inflater) close() bool {
	f.stop()
	return f.err == nil || errors.Is(f.err, io.EOF)
}
