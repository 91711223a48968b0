//go:build linux

package soak_test

import (
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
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

// restart waits for streams to be under way, and then replaces the node's process.
func (f *fleet) restart(n *node, signal os.Signal) {
	testserver.Await(f, "streams are under way", func() bool { return f.model.longStreams(n.proxy.Load().URL, 0) >= 5 })
	f.stops = append(f.stops, stop{time.Now(), signal})
	_ = n.proxy.Load().Stop(signal)
	n.proxy.Store(program.StartProxy(f, f.binary, n.args...))
}

func (n *node) eachLink(do func(*testserver.Link)) {
	for _, link := range n.links {
		do(link)
	}
}
