package testserver

import (
	"bytes"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Link is a TCP proxy in front of a database that fails as networks do.
type Link struct {
	// Database is the address that goes through the link.
	Database

	target  string
	running sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	pipes   map[*pipe]bool
	dials   int
	down    bool
	frozen  bool
	latency time.Duration
	trap    *trap
}

type pipe struct {
	client, server net.Conn
	frozen         bool
	dropsAnswer    bool // the next answer is dropped, and the pipe cut
}

// Fault is what a trap does to the connection that springs it.
type Fault int

const (
	// LoseAnswer lets the message through, and cuts the connection as the answer comes.
	LoseAnswer Fault = iota
	// HoldMessage freezes the connection, with the message in it, until Restore.
	HoldMessage
	// HoldAnswer lets the message through, and then freezes the connection.
	HoldAnswer
	// DelayMessage cuts the client off, and delivers the message on Restore.
	DelayMessage
)

type trap struct {
	text   string
	fault  Fault
	sprung chan struct{}
}

// NewLink starts a link to db.
func NewLink(t testing.TB, db Database) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &Link{
		Database: Database{Port: listener.Addr().(*net.TCPAddr).Port, Name: db.Name},
		target:   fmt.Sprint("127.0.0.1:", db.Port),
		pipes:    map[*pipe]bool{},
	}
	l.changed = sync.NewCond(&l.mu)
	l.running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			l.running.Go(func() { l.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		l.Down()
		l.running.Wait()
	})
	return l
}

// Down cuts every connection, and each new one until Restore.
func (l *Link) Down() {
	l.change(func() {
		l.down, l.frozen = true, false
		for p := range l.pipes {
			p.frozen = false
			p.cut()
		}
	})
}

// Freeze stops forwarding, on new connections too, and keeps every socket open.
func (l *Link) Freeze() { l.change(func() { l.frozen = true }) }

// Restore ends every fault, and delivers what was held.
func (l *Link) Restore() {
	l.change(func() {
		l.down, l.frozen = false, false
		for p := range l.pipes {
			p.frozen = false
		}
	})
}

// SetLatency adds to the time of every round trip from now on, half in each
// direction. Data is delayed in flight, so the link carries as much as before.
func (l *Link) SetLatency(roundTrip time.Duration) { l.change(func() { l.latency = roundTrip }) }

// Trap waits for a client to send text, once. The result is closed when one has.
func (l *Link) Trap(text string, fault Fault) <-chan struct{} {
	set := &trap{text, fault, make(chan struct{})}
	l.change(func() { l.trap = set })
	return set.sprung
}

// Dials counts the connections that clients have opened.
func (l *Link) Dials() (n int) {
	l.change(func() { n = l.dials })
	return n
}

func (l *Link) change(fn func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fn()
	l.changed.Broadcast()
}

func (l *Link) serve(client net.Conn) {
	defer client.Close()
	l.change(func() { l.dials++ })
	server, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	p := &pipe{client: client, server: server}
	l.change(func() {
		l.pipes[p] = true
		if l.down {
			p.cut()
		}
	})
	defer l.change(func() { delete(l.pipes, p) })

	var answers sync.WaitGroup
	answers.Go(func() { l.forward(p, server, client) })
	l.forward(p, client, server)
	answers.Wait()
}

// packet is data on its way through the link.
type packet struct {
	data    []byte
	arrival time.Time
}

// forward copies one direction of a pipe, and cuts the pipe once all is delivered.
func (l *Link) forward(p *pipe, from, to net.Conn) {
	inFlight := make(chan packet, 1024)
	defer close(inFlight)
	l.running.Go(func() { deliver(p, inFlight, to) })

	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if !l.admit(p, buffer[:n], from == p.client) || err != nil {
			return
		}
		inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(l.oneWayDelay())}
	}
}

func (l *Link) oneWayDelay() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latency / 2
}

func deliver(p *pipe, inFlight <-chan packet, to net.Conn) {
	defer p.cut()
	for next := range inFlight {
		time.Sleep(time.Until(next.arrival))
		if _, err := to.Write(next.data); err != nil {
			p.cut() // which ends the reading, and so this loop
		}
	}
}

// admit waits while the pipe is frozen, and reports whether the data may pass.
func (l *Link) admit(p *pipe, data []byte, fromClient bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if trap := l.trap; fromClient && trap != nil && bytes.Contains(data, []byte(trap.text)) {
		l.trap = nil
		close(trap.sprung)
		p.dropsAnswer, p.frozen = trap.fault == LoseAnswer, trap.fault != LoseAnswer
		switch trap.fault {
		case HoldAnswer:
			return true
		case DelayMessage:
			_ = p.client.Close()
		case LoseAnswer, HoldMessage:
		}
	}
	for l.frozen || p.frozen {
		l.changed.Wait()
	}
	return fromClient || !p.dropsAnswer
}

func (p *pipe) cut() {
	_ = p.client.Close()
	_ = p.server.Close()
}
