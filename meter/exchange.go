package meter

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/answer"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/usagestore"
)

const (
	requestIDHeader         = "X-Request-Id"
	upstreamRequestIDHeader = "X-Upstream-Request-Id"
)

// exchange is one metered request, and the ResponseWriter that its handler gets.
type exchange struct {
	meter   *Meter
	client  http.ResponseWriter
	request *http.Request
	asked   *request.Request
	id      string
	started time.Time
	drain   drain

	withhold bool // the usage chunk is ours, not the client's

	// These are set with the final status.
	status   int
	answer   *answer.Reader
	inflater *inflater // if the answer is gzipped
	due      int64     // what is left of its Content-Length, or negative

	clientGone bool // a write has failed
	recorded   bool
}

func newExchange(m *Meter, w http.ResponseWriter, r *http.Request, asked *request.Request, started time.Time) *exchange {
	x := &exchange{meter: m, client: w, request: r, asked: asked, id: usagestore.NewRequestID(), started: started}
	x.withhold = asked.AskForUsage()
	x.drain.watch(r.Context(), m.config.DrainTimeout)
	w.Header()[requestIDHeader] = []string{x.id}
	return x
}

// Header implements http.ResponseWriter.
func (x *exchange) Header() http.Header { return x.client.Header() }

// Unwrap serves http.ResponseController.
func (x *exchange) Unwrap() http.ResponseWriter { return x.client }

// WriteHeader implements http.ResponseWriter.
func (x *exchange) WriteHeader(status int) {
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

	encoding := strings.ToLower(header.Get("Content-Encoding"))
	if encoding == "gzip" || encoding == "x-gzip" { // although nobody asked for it
		x.inflater, encoding = newInflater(x.relay), ""
		header.Del("Content-Encoding")
	}
	x.status = status
	x.answer = answer.NewReader(answer.Options{
		ContentType:   header.Get("Content-Type"),
		StreamAsked:   x.asked.Stream && succeeded(status),
		WithholdUsage: x.withhold,
		Opaque:        encoding != "" && encoding != "identity",
	})
	if x.inflater != nil || x.answer.MayWithhold() {
		header.Del("Content-Length")
	}

	x.due = -1
	if length := header.Get("Content-Length"); length != "" {
		if n, err := strconv.ParseInt(length, 10, 64); err == nil {
			x.due = n
		}
	}
	if x.due == 0 || status == http.StatusNoContent { // the header is the whole answer
		x.record(completed)
	}
}

// Write implements http.ResponseWriter. It hides the loss of the client from the
// handler, which then goes on to the usage.
func (x *exchange) Write(p []byte) (int, error) {
	if x.status == 0 {
		x.begin(http.StatusOK) // net/http sends the header, and may sniff its type
	}
	if x.inflater == nil {
		x.relay(p)
	} else if err := x.inflater.write(p); err != nil {
		return 0, err
	}
	if x.clientGone && x.drain.cutOff() {
		return 0, x.drain.ctx.Err() // for a handler that does not watch its context
	}
	return len(p), nil
}

func (x *exchange) relay(p []byte) {
	if x.recorded && !x.withhold {
		x.send(p)
		return
	}
	out := x.answer.Scan(p)
	last := x.due > 0 && int64(len(p)) >= x.due
	if x.due -= int64(len(p)); last || x.answer.Finished() {
		x.record(completed)
	}
	x.send(out)
}

func (x *exchange) send(p []byte) {
	if x.clientGone || len(p) == 0 {
		return
	}
	if _, err := x.client.Write(p); err != nil { //nolint:gosec // relaying is the job
		x.loseClient()
	}
}

func (x *exchange) loseClient() {
	x.clientGone = true
	x.drain.begin()
}

// Flush implements http.Flusher.
func (x *exchange) Flush() {
	if x.status == 0 {
		x.begin(http.StatusOK)
	}
	if !x.clientGone {
		_ = http.NewResponseController(x.client).Flush() // the next write fails too
	}
}

// end is called when the handler is done.
func (x *exchange) end(returned bool) {
	defer x.drain.stop()
	how := completed
	switch {
	case x.drain.cutOff():
		how = abandoned
	case !returned:
		how = aborted
	}
	if x.inflater != nil && !x.inflater.close() && how == completed {
		how = aborted
	}
	var rest []byte
	if x.answer != nil {
		rest = x.answer.End()
	}
	x.record(how)
	x.send(rest)

	// A gzip stream that broke off must not reach the client as one that ended well.
	if returned && how == aborted && x.request.Context().Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler)
	}
}

func succeeded(status int) bool { return status < http.StatusMultipleChoices }
