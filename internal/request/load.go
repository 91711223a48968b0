package request

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/tollgate/tollgate/internal/stall"
)

// firstStep is the most that is allocated for a body before any of it has arrived.
const firstStep = 32 << 10

// Load reads body, which is that of r, and inflates it if it is compressed. Its memory is
// taken from claim.
func Load(r *http.Request, body io.Reader, limit int64, claim *Claim) ([]byte, *Error) {
	l := loader{limit: limit, claim: claim}
	inflate, err := l.inflater(r.Header["Content-Encoding"])
	if err != nil {
		return nil, err
	}
	if r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	data, readErr := l.readAll(body, r.ContentLength)
	if readErr != nil {
		return nil, describe(readErr, "the body did not arrive in full")
	}
	if inflate == nil || len(data) == 0 {
		return data, nil
	}
	l.held = int64(cap(data))
	data, readErr = inflate(data)
	if readErr != nil {
		return nil, describe(readErr, "the body is not what its Content-Encoding says")
	}
	claim.shrink(int64(cap(data)))
	return data, nil
}

type loader struct {
	limit int64
	claim *Claim
	held  int64 // by the compressed body, while it is inflated
}

// inflater returns the function that undoes the encodings, or nil if there are none.
func (l *loader) inflater(encodings []string) (func([]byte) ([]byte, error), *Error) {
	if len(encodings) == 0 {
		return nil, nil
	}
	switch strings.ToLower(strings.TrimSpace(strings.Join(encodings, ","))) {
	case "", "identity":
		return nil, nil
	case "gzip", "x-gzip":
		return l.gunzip, nil
	case "zstd":
		return l.unzstd, nil
	default:
		return nil, &Error{http.StatusUnsupportedMediaType, "the Content-Encoding of a request must be gzip or zstd"}
	}
}

func describe(err error, otherwise string) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	if exceeded, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(exceeded.Limit)
	}
	if errors.Is(err, stall.ErrStalled) {
		return &Error{http.StatusRequestTimeout, "the request body has stopped arriving"}
	}
	return malformed(otherwise)
}

func tooLarge(limit int64) *Error {
	return &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("the request body is larger than %d bytes", limit)}
}

// readAll reads a body that claims to be of the given size, or of an unknown one if that is
// not positive. The claimed size is reserved at once, so that bodies which have begun can
// all end. But the buffer reaches it in steps as bytes arrive: a true claim costs few copies,
// and a false one little memory.
func (l *loader) readAll(r io.Reader, claimed int64) ([]byte, error) {
	var data []byte
	for {
		if len(data) == cap(data) {
			size := l.nextSize(int64(len(data)), claimed)
			if err := l.claim.reserve(l.held + max(size, claimed)); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, size), data...)
		}
		n, err := r.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case int64(len(data)) > l.limit:
			return nil, tooLarge(l.limit)
		case err == io.EOF:
			return data, nil
		case err != nil:
			return nil, err
		}
	}
}

// nextSize returns the size of the buffer that follows a full one. A spare byte lets a read
// report the end, or that the limit is passed.
func (l *loader) nextSize(full, claimed int64) int64 {
	if claimed <= 0 || full > claimed {
		return min(max(4*full, 1<<10)-1, l.limit) + 1
	}
	size := claimed + 1
	for size > max(firstStep, 4*full) {
		size = (size + 3) / 4
	}
	return size
}

func (l *loader) gunzip(packed []byte) ([]byte, error) {
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return l.readAll(plain, 0)
}

// usualWindow is the largest zstd window that HTTP clients may use, by RFC 9659.
const usualWindow = 8 << 20

func (l *loader) unzstd(packed []byte) ([]byte, error) {
	var header zstd.Header
	if err := header.Decode(packed); err != nil {
		return nil, err
	}
	// The decoder allocates the window that a frame asks for, so that counts as the body does.
	window := max(header.WindowSize, zstd.MinWindowSize)
	if header.SingleSegment {
		window = max(header.FrameContentSize, window)
	}
	if window > max(uint64(l.limit), usualWindow) { //nolint:gosec // the limit is positive
		return nil, tooLarge(l.limit)
	}
	l.held += int64(window) //nolint:gosec // it is within the limit
	plain, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	return l.readAll(plain, 0)
}
