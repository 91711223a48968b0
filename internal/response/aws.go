package response

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// A frame of AWS's event stream is a prelude, headers, a payload and a checksum. The prelude
// is the frame's length, the headers' length and a checksum of the two.
const (
	preludeSize  = 12
	checksumSize = 4
	// maxHeaders is how much of a frame's headers is read. Those of interest take 100 bytes.
	maxHeaders = 1024
)

// awsReader passes the payloads of AWS's event stream to a JSON scanner, without keeping them.
type awsReader struct {
	tally *Tally
	json  *jsonstream.Scanner[Field]

	head   []byte // the prelude, and then the start of the headers
	broken bool   // a prelude was wrong, so no later frame can be found

	// What is left of the current frame, once its prelude is whole.
	inFrame                    bool
	headers, payload, checksum int64

	isChunk bool // the payload is {"bytes": base64}, around the model's own event
	chunk   chunkDecoder
}

func (a *awsReader) scan(p []byte) {
	for len(p) > 0 && !a.broken {
		var piece []byte
		switch {
		case !a.inFrame:
			piece, p = cut(p, new(int64(preludeSize-len(a.head))))
			a.head = append(a.head, piece...)
			if len(a.head) == preludeSize {
				a.beginFrame()
			}
		case a.headers > 0:
			piece, p = cut(p, &a.headers)
			a.head = append(a.head, piece[:min(len(piece), maxHeaders-len(a.head))]...)
			if a.headers == 0 {
				a.readHeaders()
			}
		case a.payload > 0:
			piece, p = cut(p, &a.payload)
			if a.isChunk {
				a.chunk.write(piece, a.json)
			} else {
				a.json.Write(piece)
			}
		default:
			_, p = cut(p, &a.checksum)
			if a.checksum == 0 {
				a.endFrame()
			}
		}
	}
}

// cut takes up to left bytes off p, and counts them down.
func cut(p []byte, left *int64) (piece, rest []byte) {
	n := min(int64(len(p)), *left)
	*left -= n
	return p[:n], p[n:]
}

func (a *awsReader) beginFrame() {
	number := func(at int) uint32 { return binary.BigEndian.Uint32(a.head[at:]) }
	a.headers, a.checksum = int64(number(4)), checksumSize
	a.payload = int64(number(0)) - preludeSize - a.headers - checksumSize
	a.broken = a.payload < 0 || crc32.ChecksumIEEE(a.head[:8]) != number(8)
	a.inFrame, a.head = true, a.head[:0]
}

func (a *awsReader) endFrame() {
	if !a.json.Idle() || len(a.tally.doc.kind) > 0 || a.tally.doc.failed { // no document has ended it
		a.json.Reset()
		a.tally.closeDocument(true)
	}
	a.inFrame, a.isChunk, a.head = false, false, a.head[:0]
	a.chunk.reset()
}

// fixedSizes are those of the values of header types. Types 6 and 7 begin with their length.
var fixedSizes = [...]int{0, 0, 1, 2, 4, 8, 2, 2, 8, 16}

func (a *awsReader) readHeaders() {
	for h := a.head; len(h) > 1 && len(h) > int(h[0])+1; {
		name, kind, rest := h[1:1+int(h[0])], h[1+int(h[0])], h[2+int(h[0]):]
		if int(kind) >= len(fixedSizes) || len(rest) < fixedSizes[kind] {
			return
		}
		h = rest[fixedSizes[kind]:]
		if kind == 6 || kind == 7 {
			size := min(int(binary.BigEndian.Uint16(rest)), len(h))
			a.readHeader(name, h[:size])
			h = h[size:]
		}
	}
}

func (a *awsReader) readHeader(name, value []byte) {
	t := a.tally
	switch string(name) {
	case ":event-type":
		a.isChunk = string(value) == "chunk"
		if !a.isChunk {
			t.doc.kind = append(t.doc.kind[:0], value...)
		}
	case ":message-type":
		t.doc.failed = string(value) != "event"
	case ":exception-type", ":error-code":
		t.failure.kind = append(t.failure.kind[:0], value...)
	case ":error-message":
		t.failure.message = append(t.failure.message[:0], value...)
	}
}

const bytesKey = `"bytes"`

// chunkDecoder decodes the base64 in a payload like {"bytes":"..."} as it arrives.
type chunkDecoder struct {
	matched      int // the bytes of bytesKey that have been seen, and one more for the opening quote
	ended        bool
	digits, text []byte // not yet decoded; scratch
}

func (d *chunkDecoder) reset() { d.matched, d.ended, d.digits = 0, false, d.digits[:0] }

func (d *chunkDecoder) write(p []byte, to *jsonstream.Scanner[Field]) {
	for ; d.matched <= len(bytesKey) && len(p) > 0; p = p[1:] {
		d.match(p[0])
	}
	if d.ended {
		return
	}
	p, _, d.ended = bytes.Cut(p, []byte(`"`))
	for len(p) > 0 {
		var piece []byte
		piece, p = cut(p, new(int64(2048)))
		for part := range bytes.SplitSeq(piece, []byte(`\`)) { // JSON may write "/" as "\/"
			d.digits = append(d.digits, part...)
		}
		whole := len(d.digits) &^ 3
		d.text, _ = base64.StdEncoding.AppendDecode(d.text[:0], d.digits[:whole]) // it keeps what is sound
		d.digits = d.digits[:copy(d.digits, d.digits[whole:])]
		to.Write(d.text)
	}
}

func (d *chunkDecoder) match(c byte) {
	switch {
	case d.matched == len(bytesKey):
		if c == '"' {
			d.matched++
		}
	case c == bytesKey[d.matched]:
		d.matched++
	case c == '"':
		d.matched = 1
	default:
		d.matched = 0
	}
}
