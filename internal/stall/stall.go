// Package stall cuts off a client that stops sending its request, or stops reading its answer.
//
// It does not set deadlines ahead, which would replace the server's own. A timer looks at the
// request now and then, and interrupts a read or write only once that is stuck. Time in which
// the handler waits for its upstream does not count.
package stall

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// checks is how often the timer looks within one timeout.
	checks = 6
	// maxWrite divides a large write, so that a slow client shows its progress.
	maxWrite = 32 << 10
	// linger is how long the server goes on reading a body that nobody wants. A connection
	// that is closed at once may lose the answer to a reset.
	linger = time.Second
)

// ErrStalled is the error of a read or write that was interrupted.
var ErrStalled = errors.New("the client has made no progress for too long")

// Guard watches one request. It is the ResponseWriter to use from then on.
type Guard struct {
	http.ResponseWriter
	writes direction
	body   body

	mu       sync.Mutex
	timer    *time.Timer // nil once the guard is closed
	interval time.Duration
	onJam    func()

	ownAnswer bool // DropBody has been called
}

// direction is the reads or the writes of a request.
type direction struct {
	steps atomic.Uint64 // grows as each begins and ends, so it is odd during one

	seen  uint64 // steps, when the timer looked last
	stuck int    // how often in a row it has seen the same one under way
}

// Watch returns the guard of a request. Close it before the handler returns.
func Watch(w http.ResponseWriter, r *http.Request, timeout time.Duration) *Guard {
	g := &Guard{ResponseWriter: w, interval: timeout / checks}
	g.body.ReadCloser = r.Body
	g.body.consumed.Store(r.Body == nil || r.Body == http.NoBody)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.timer = time.AfterFunc(g.interval, g.check)
	return g
}

// OnJam sets a function to call when a write goes on although it was interrupted. That happens
// on an HTTP/2 connection which the client has stopped reading altogether.
func (g *Guard) OnJam(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onJam = do
}

func (g *Guard) check() {
	if onJam := g.interruptStuck(); onJam != nil {
		onJam()
	}
}

func (g *Guard) interruptStuck() (onJam func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timer == nil {
		return nil
	}
	if g.body.reads.isStuck() {
		g.interruptRead()
	}
	if g.writes.isStuck() {
		g.interruptWrite()
	}
	g.timer.Reset(g.interval)
	if g.writes.stuck == checks+1 {
		return g.onJam
	}
	return nil
}

var longAgo = time.Unix(1, 0)

func (d *direction) isStuck() bool {
	steps := d.steps.Load()
	if steps%2 == 0 || steps != d.seen {
		d.seen, d.stuck = steps, 0
		return false
	}
	d.stuck++
	return d.stuck >= checks
}

func (g *Guard) interruptWrite() {
	_ = http.NewResponseController(g.ResponseWriter).SetWriteDeadline(longAgo) // not every writer can
	if !g.body.consumed.Load() {                                               // before its first write, net/http reads the rest of the body
		g.interruptRead()
	}
}

func (g *Guard) interruptRead() {
	g.body.stalled.Store(true)
	_ = http.NewResponseController(g.ResponseWriter).SetReadDeadline(longAgo) // not every writer can
}

// Interrupt ends the write that is under way, if there is one.
func (g *Guard) Interrupt() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timer != nil && g.writes.steps.Load()%2 == 1 {
		g.interruptWrite()
	}
}

// Body returns the request's body, with its reads watched.
func (g *Guard) Body() io.ReadCloser {
	if g.body.ReadCloser == nil || g.body.ReadCloser == http.NoBody {
		return http.NoBody
	}
	return &g.body
}

type body struct {
	io.ReadCloser
	reads             direction
	consumed, stalled atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	b.reads.steps.Add(1)
	n, err := b.ReadCloser.Read(p)
	b.reads.steps.Add(1)
	switch {
	case err == nil:
	case errors.Is(err, io.EOF):
		b.consumed.Store(true)
	case b.stalled.Load():
		err = ErrStalled
	}
	return n, err
}

// Write implements http.ResponseWriter.
func (g *Guard) Write(p []byte) (written int, err error) {
	for {
		g.writes.steps.Add(1)
		n, err := g.ResponseWriter.Write(p[written:min(len(p), written+maxWrite)])
		g.writes.steps.Add(1)
		written += n
		if err != nil || written == len(p) {
			return written, err
		}
	}
}

// FlushError serves http.ResponseController.
func (g *Guard) FlushError() error {
	g.writes.steps.Add(1)
	defer g.writes.steps.Add(1)
	return http.NewResponseController(g.ResponseWriter).Flush()
}

// Flush implements http.Flusher.
func (g *Guard) Flush() { _ = g.FlushError() } // the next write fails too

// Hijack implements http.Hijacker. The connection is not watched any more.
func (g *Guard) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(g.ResponseWriter).Hijack()
	if err == nil {
		g.body.consumed.Store(true)
	}
	return conn, buffers, err
}

// CloseNotify implements http.CloseNotifier, which some routers take for granted.
func (g *Guard) CloseNotify() <-chan bool {
	if w, ok := g.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return w.CloseNotify()
	}
	return nil
}

// Unwrap serves http.ResponseController.
func (g *Guard) Unwrap() http.ResponseWriter { return g.ResponseWriter }

// DropBody prepares for an answer that does not wait for the rest of the request's body.
// net/http would otherwise read that first, for as long as the client takes.
func (g *Guard) DropBody(r *http.Request) {
	g.ownAnswer = true
	if !g.body.consumed.Load() && r.ProtoMajor == 1 {
		g.Header().Set("Connection", "close")
	}
}

// Close stops the watching, and bounds the server's wait for a body that was not read.
func (g *Guard) Close() {
	// The server would flush after the watch has ended, and wait for ever for a client that
	// sends request after request and reads no answer.
	if g.ownAnswer && g.Header().Get("Content-Length") != "" {
		g.Flush()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.timer.Stop()
	g.timer = nil
	if !g.body.consumed.Load() && !g.body.stalled.Load() {
		_ = http.NewResponseController(g.ResponseWriter).SetReadDeadline(time.Now().Add(linger)) // not every writer can
	}
}
