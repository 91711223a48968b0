package meter

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/response"
)

const (
	requestIDHeader         = "X-Request-Id"
	upstreamRequestIDHeader = "X-Upstream-Request-Id"
)

// relay is the state of an exchange that only its handler's goroutine uses.
type relay struct {
	client   http.ResponseWriter
	withhold bool      // the usage chunk is ours, not the client's
	inflater *inflater // if the answer is gzipped
	due      int64     // what is left of its Content-Length, or negative

	clientGone bool // a write has failed
	finished   bool // the answer is over, and its event stored
}

// Header implements http.ResponseWriter.
func (x *exchange) Header() http.Header { return x.client.Header() }

// Unwrap serves http.ResponseController.
func (x *exchange) Unwrap() http.ResponseWriter { return x.client }

// isCutOff reports whether a shutdown has billed the request as it stood. No more of its answer
// may pass then, as it would be free.
func (x *exchange) isCutOff() bool { return !x.finished && errors.Is(x.drain.ended(), errCutOff) }

// WriteHeader implements http.ResponseWriter.
func (x *exchange) WriteHeader(status int) {
	if x.isCutOff() {
		return
	}
	if x.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		x.begin(status)
	}
	x.client.WriteHeader(status)
}

// begin prepares for the body.
func (x *exchange) begin(status int) {
	header := x.Header()
	if ids := header[requestIDHeader]; len(ids) != 1 || ids[0] != x.id {
		if theirs := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == x.id }); len(theirs) > 0 {
			header[upstreamRequestIDHeader] = theirs
		}
		header[requestIDHeader] = []string{x.id}
	}

	x.replaceQuotas()

	encoding := strings.ToLower(header.Get("Content-Encoding"))
	if encoding == "gzip" || encoding == "x-gzip" { // although nobody asked for it
		x.inflater, encoding = newInflater(x.pass), ""
		header.Del("Content-Encoding")
	}
	q := x.inbound
	answer := response.NewReader(response.Options{
		Format:        q.Route.Answers(),
		Header:        header,
		StreamAsked:   q.Stream && succeeded(status),
		WithholdUsage: x.withhold,
		Opaque:        encoding != "" && encoding != "identity",
		Transcript:    q.Route.Unit == dialect.Seconds,
		Prompts:       q.Prompts,
		Choices:       q.Choices,
	})
	if x.inflater != nil || answer.MayWithhold() {
		header.Del("Content-Length")
	}
	x.mu.Lock()
	x.status, x.answer = status, answer
	x.mu.Unlock()

	x.due = -1
	if length := header.Get("Content-Length"); length != "" {
		if n, err := strconv.ParseInt(length, 10, 64); err == nil {
			x.due = n
		}
	}
	if x.due == 0 || status == http.StatusNoContent { // the header is the whole answer
		x.finish()
	}
}

// Write implements http.ResponseWriter. It hides the loss of the client from the
// handler, which then goes on to the usage.
func (x *exchange) Write(p []byte) (int, error) {
	if x.isCutOff() {
		return 0, errCutOff
	}
	if x.status == 0 {
		x.begin(http.StatusOK) // net/http sends the header, and may sniff its type
	}
	if len(p) > 0 {
		x.mark(&x.timings.firstByte)
	}
	if x.inflater == nil {
		x.pass(p)
	} else if err := x.inflater.write(p); err != nil {
		return 0, err
	}
	if x.clientGone && x.drain.ctx.Err() != nil {
		return 0, x.drain.ctx.Err() // for a handler that does not watch its context
	}
	return len(p), nil
}

// pass reads a piece of the answer, and sends it on.
func (x *exchange) pass(p []byte) {
	if x.finished && !x.withhold {
		x.send(p)
		return
	}
	x.mu.Lock()
	out := x.answer.Scan(p)
	x.pace.observe(x.answer, x.inbound.Reasoning)
	x.mu.Unlock()

	last := x.due > 0 && int64(len(p)) >= x.due
	x.due -= int64(len(p))
	if last || x.answer.Finished() {
		x.finish()
	}
	x.send(out)
}

// finish stores the event of an answer that is over, before its last bytes are sent.
func (x *exchange) finish() {
	cause := x.drain.ended()
	if succeeded(x.status) {
		cause = nil // it has all come, however late
	}
	x.record(cause)
	x.finished = true
}

// closeAnswer returns the bytes that were still held back, and whether a gzipped answer was whole.
func (x *exchange) closeAnswer() (rest []byte, whole bool) {
	whole = x.inflater == nil || x.inflater.close()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.answer != nil {
		rest = x.answer.End()
	}
	return rest, whole
}

func (x *exchange) send(p []byte) {
	if x.clientGone || len(p) == 0 {
		return
	}
	if _, err := x.client.Write(p); err != nil {
		x.clientGone = true
		x.clientLeft(err)
	}
}

// Flush implements http.Flusher.
func (x *exchange) Flush() {
	if x.isCutOff() {
		return
	}
	if x.status == 0 {
		x.begin(http.StatusOK)
	}
	if !x.clientGone {
		_ = http.NewResponseController(x.client).Flush() // the next write fails too
	}
}

func succeeded(status int) bool { return status < http.StatusMultipleChoices }
