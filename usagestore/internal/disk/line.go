package disk

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// MaxLineBytes is the longest line that is read into memory.
const MaxLineBytes = 4 << 20

// ReadLine adds the next line to buffer, or the start of one over [MaxLineBytes]. It returns
// that part of buffer, and the whole length of the line.
func ReadLine(in *bufio.Reader, buffer *[]byte) (line []byte, length int64, err error) {
	start := len(*buffer)
	for {
		part, err := in.ReadSlice('\n')
		length += int64(len(part))
		if length <= MaxLineBytes {
			*buffer = append(*buffer, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case errors.Is(err, io.EOF) && length > 0: // a last line needs no newline
			return (*buffer)[start:], length, nil
		default:
			return (*buffer)[start:], length, err
		}
	}
}

// TrimLine removes white space from both ends of a line, and with it the byte order mark that
// an editor may add, and the run of NULs that a crash may.
func TrimLine(line []byte) []byte { return bytes.Trim(line, " \t\r\n\x00\ufeff") }

// Torn reports whether a file of that size ends in half a line, as a crash may leave it.
func Torn(f io.ReaderAt, size int64) (bool, error) {
	if size == 0 {
		return false, nil
	}
	var last [1]byte
	_, err := f.ReadAt(last[:], size-1)
	return last[0] != '\n', err
}
