package response_test

import (
	"encoding/base64"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/response"
	"github.com/tollgate/tollgate/internal/testserver"
)

// format is of an API that does not exist.
var format = response.NewFormat(
	response.Fields{
		"kind": response.EventType, "say": response.Content, "in": response.Number(response.Input), "out": response.Number(response.Output),
		"error": response.Error, "error.why": response.ErrorMessage,
	},
	map[string]response.Event{"end": response.Last},
	response.Fields{"X-In": response.Number(response.Input)},
)

const awsType = "application/vnd.amazon.eventstream"

func newReader(contentType string) *response.Reader {
	return response.NewReader(response.Options{Format: format, Header: http.Header{"Content-Type": {contentType}}, StreamAsked: true})
}

func awsChunk(event string) string {
	return testserver.AWSFrame(`{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(event))+`"}`, ":event-type", "chunk")
}

// framings put documents into each kind of stream.
var framings = map[string]func(documents ...string) string{
	"text/event-stream": func(d ...string) string {
		return "id: 1\r\ndata:" + strings.Join(d, "\r\n\r\n: ping\nevent: errors\ndata: ") + "\n\n"
	},
	"application/x-ndjson": func(d ...string) string { return strings.Join(d, "\n") },
	"application/json":     func(d ...string) string { return " [" + strings.Join(d, ",\n") + "]" },
	awsType: func(d ...string) (stream string) {
		for _, document := range d {
			stream += awsChunk(document)
		}
		return stream
	},
}

func TestEveryFramingReadsTheSameInAnyPieces(t *testing.T) {
	for contentType, frame := range framings {
		stream := frame(`{"say":"a\u00e9]","in":5,"out":1}`, `{"other":{"out":99},"say":"}"}`, `{"in":0,"out":3,"kind":"end"}`)
		for size := 1; size <= len(stream); size++ {
			r := newReader(contentType)
			for rest := stream; rest != ""; rest = rest[min(size, len(rest)):] {
				piece := rest[:min(size, len(rest))]
				require.Equal(t, piece, string(r.Scan([]byte(piece))))
			}
			u := r.Usage()
			require.Equal(t, []int64{5, 3, 5}, []int64{u.Input, u.Output, u.ContentBytes}, "%s in pieces of %d", contentType, size)
			require.True(t, r.Streaming() && r.Finished() && u.Complete && !u.Failed && !u.OutputMissing, contentType)
		}
	}
}

func TestAHugeDocumentIsReadInConstantMemory(t *testing.T) {
	for contentType, frame := range framings {
		stream := []byte(frame(`{"say":"`+strings.Repeat("x", 8<<20)+`"}`, `{"out":3}`))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r := newReader(contentType)
		r.Scan(stream)
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<10), contentType)
		assert.Equal(t, []int64{8 << 20, 3}, []int64{r.Usage().ContentBytes, r.Usage().Output}, contentType)
	}
}

func TestAChunkAllocatesNothing(t *testing.T) {
	for contentType, frame := range framings {
		r, chunk := newReader(contentType), []byte(frame(`{"say":"word","kind":"more","out":7}`))
		assert.Zero(t, testing.AllocsPerRun(100, func() { r.Scan(chunk) }), contentType)
	}
}

func TestTheFirstErrorIsTheCause(t *testing.T) {
	for contentType, frame := range framings {
		r := newReader(contentType)
		r.Scan([]byte(frame(`{"error":null}`, `{"error":{"why":"first"}}`, `{"error":"second"}`)))
		r.End()
		assert.True(t, r.Usage().Failed, contentType)
		assert.Equal(t, "first", r.Usage().FailureMessage, contentType)
	}
}

func TestCountsInHeadersNeedNoBody(t *testing.T) {
	r := response.NewReader(response.Options{Format: format, Header: http.Header{"X-In": {"12"}, "Content-Type": {"audio/wav"}}})
	r.Scan([]byte("RIFF"))
	assert.EqualValues(t, 12, r.Usage().Input)
	assert.False(t, r.Usage().InputMissing)
}
