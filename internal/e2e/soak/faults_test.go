//go:build linux

package soak_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/usagestore"
)

// fault breaks something, for a while, and mends it.
type fault struct {
	name    string
	inflict func(f *fleet, victim *node, while func())
}

var faults = []fault{
	{"kill -9", func(f *fleet, _ *node, _ func()) { f.kill(f.nodes[1]) }},
	{"shut down", func(f *fleet, _ *node, _ func()) { f.restart(f.nodes[2], syscall.SIGTERM) }},
	{"restart PostgreSQL", func(f *fleet, _ *node, _ func()) {
		f.primary.Load().Stop()
		f.primary.Load().Start(f)
	}},
	{"crash PostgreSQL", func(f *fleet, _ *node, _ func()) {
		f.primary.Load().Crash()
		f.primary.Load().Start(f)
	}},
	{"freeze the links", func(_ *fleet, n *node, while func()) {
		n.eachLink((*testserver.Link).Freeze)
		time.Sleep(4 * time.Second) // past the promise
		while()
		n.eachLink((*testserver.Link).Restore)
	}},
	{"cut the links", func(_ *fleet, n *node, while func()) {
		n.eachLink((*testserver.Link).Down)
		while()
		n.eachLink((*testserver.Link).Restore)
	}},
	{"lose the answer to a COMMIT", func(_ *fleet, n *node, while func()) {
		n.eachLink(func(link *testserver.Link) { link.Trap("COMMIT\x00", testserver.LoseAnswer) })
		while()
	}},
	{"kill -9 while a COMMIT is unanswered", func(f *fleet, _ *node, while func()) {
		n := f.nodes[2]
		n.eachLink(func(link *testserver.Link) { link.Trap("COMMIT\x00", testserver.HoldAnswer) })
		while()
		f.kill(n)
		n.eachLink(func(link *testserver.Link) { link.Trap("nothing", testserver.LoseAnswer); link.Restore() })
	}},
	{"make the server read-only", func(f *fleet, _ *node, while func()) {
		f.primary.Load().Set(f, "default_transaction_read_only", "on")
		while()
		f.primary.Load().Set(f, "default_transaction_read_only", "off")
	}},
}

var failover = fault{"stop the primary and promote the standby", func(f *fleet, _ *node, while func()) {
	f.primary.Load().Crash()
	while()
	f.standby.Promote(f)
	f.primary.Store(f.standby)
}}

func (f *fleet) inflict(fault fault, random *rand.Rand) {
	f.Log(fault.name)
	lasts := 500*time.Millisecond + time.Duration(random.Int64N(int64(1500*time.Millisecond)))
	fault.inflict(f, f.nodes[random.IntN(len(f.nodes))], func() { time.Sleep(lasts) })
	// The next fault may find spools full and the usage store still backing off, but
	// needs traffic that gets through.
	time.Sleep(200 * time.Millisecond)
	f.await("tokens are checked again", func(v program.Vars) bool { return v.Tokens.Available })
	time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
}

// kill never gets the first node, so that one process lives long enough to leak.
func (f *fleet) kill(n *node) {
	f.restart(n, os.Kill)
}

// restart waits for streams to be under way, and then replaces the node's process. A
// shutdown bills everything, and a kill what came before the latest notes.
func (f *fleet) restart(n *node, signal os.Signal) {
	proxy := n.proxy.Load()
	testserver.Await(f, "streams are under way", func() bool { return f.model.longStreams(proxy.URL, 0) >= 5 })
	billedUntil := tokenstore.Never
	if signal == os.Kill {
		billedUntil = time.Now()
		testserver.Await(f, "they are noted", func() bool { return n.hasNotedRequestAfter(billedUntil) })
	}
	f.stops[proxy] = stop{signal, billedUntil}
	_ = proxy.Stop(signal)
	n.proxy.Store(program.StartProxy(f, f.binary, n.args...))
}

// hasNotedRequestAfter reports whether the node has noted a request that began after t. Every
// request that was under way at t has then been noted with it, or has ended.
func (n *node) hasNotedRequestAfter(t time.Time) bool {
	files, _ := filepath.Glob(filepath.Join(n.data, "spool", "*.notes"))
	for _, file := range files {
		notes, _ := os.ReadFile(file) // it may be gone
		for line := range bytes.Lines(notes) {
			var e usagestore.Event
			fields := bytes.SplitN(line, []byte("\t"), 3)
			if len(fields) < 3 || string(fields[0]) != "estimate" || json.Unmarshal(fields[2], &e) != nil {
				continue
			}
			if e.CreatedAt.Add(-time.Duration(e.DurationMS+1) * time.Millisecond).After(t) {
				return true
			}
		}
	}
	return false
}

func (n *node) eachLink(do func(*testserver.Link)) {
	for _, link := range n.links {
		do(link)
	}
}
