// Package inflight notes the requests under way on disk, so that the death of the process
// does not make them free.
//
// Once a second, the estimates of all such requests go to a new file, and the file before
// it is deleted. A request that ends adds its final event to each file that has an
// estimate of it, before that event goes anywhere else. So whatever the process has left
// when it dies, an estimate without a final event belongs to a request that has no row.
// A request that no file mentions, as most are, costs no I/O.
package inflight

import (
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/spool"
)

const interval = time.Second

// Notes keeps the notes of one store. Its timer runs only while there are requests or
// files.
type Notes struct {
	dir *spool.Dir
	log *slog.Logger

	writing sync.Mutex // held during a round, so that Close can wait for it
	failing bool       // the last round could not write; guarded by writing

	mu       sync.Mutex
	requests map[*Request]struct{} // those that have not finished
	files    []*file
	serial   int64
	timer    *time.Timer
	closed   bool
}

// file is the notes of one round.
type file struct {
	journal *spool.Journal
	discard sync.Once
	needed  int // by this many requests; guarded by Notes.mu
}

// Request is a request under way.
type Request struct {
	notes    *Notes
	estimate func() usagestore.Event
	serial   int64

	// These are guarded by Notes.mu.
	files    []*file // those that have, or are about to have, its estimate
	finished bool
}

// New returns the notes in dir. It does no I/O.
func New(dir *spool.Dir, log *slog.Logger) *Notes {
	return &Notes{dir: dir, log: log, requests: map[*Request]struct{}{}}
}

// Track begins to note a request. estimate is called from another goroutine.
func (n *Notes) Track(estimate func() usagestore.Event) *Request {
	r := &Request{notes: n, estimate: estimate}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.serial++
	r.serial = n.serial
	n.requests[r] = struct{}{}
	n.schedule()
	return r
}

// schedule starts the timer, if it is needed and not running. n.mu is held.
func (n *Notes) schedule() {
	if n.timer != nil || n.closed || len(n.requests)+len(n.files) == 0 {
		return
	}
	n.timer = time.AfterFunc(interval, func() {
		n.round()
		n.mu.Lock()
		defer n.mu.Unlock()
		n.timer = nil
		n.schedule()
	})
}

// round notes every request under way, and deletes the files that nobody needs.
func (n *Notes) round() {
	n.writing.Lock()
	defer n.writing.Unlock()
	err := n.noteAll()
	if err != nil && !n.failing {
		n.log.Error("usage spool: requests under way cannot be noted, so they would go unbilled if the process died", "error", err)
	}
	n.failing = err != nil
	n.sweep()
}

func (n *Notes) noteAll() error {
	n.mu.Lock()
	requests := slices.Collect(maps.Keys(n.requests))
	n.mu.Unlock()
	if len(requests) == 0 {
		return nil
	}
	journal, err := n.dir.NewNotes()
	if err != nil {
		return err
	}
	f := &file{journal: journal}
	requests = n.attach(f, requests)

	var lines []byte
	for _, r := range requests {
		lines = appendNote(lines, estimateNote, r.name(), record.New(new(r.estimate())))
	}
	if err := journal.Write(lines); err != nil {
		n.detach(requests, func(other *file) bool { return other == f })
		return err
	}
	n.detach(requests, func(other *file) bool { return other != f })
	return nil
}

// attach ties the requests that have not finished to f, and returns them.
func (n *Notes) attach(f *file, requests []*Request) []*Request {
	n.mu.Lock()
	defer n.mu.Unlock()
	requests = slices.DeleteFunc(requests, func(r *Request) bool { return r.finished })
	for _, r := range requests {
		r.files = append(r.files, f)
	}
	f.needed = len(requests)
	n.files = append(n.files, f)
	return requests
}

// detach frees requests of some of their files. One that has finished meanwhile keeps all
// until it is done, since they are where its final event is safe.
func (n *Notes) detach(requests []*Request, obsolete func(*file) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range requests {
		if !r.finished {
			r.release(obsolete)
		}
	}
}

// release drops some of the request's files. Notes.mu is held.
func (r *Request) release(obsolete func(*file) bool) {
	r.files = slices.DeleteFunc(r.files, func(f *file) bool {
		if obsolete(f) {
			f.needed--
		}
		return obsolete(f)
	})
}

// sweep deletes the files that no request needs.
func (n *Notes) sweep() {
	var unneeded []*file
	n.mu.Lock()
	n.files = slices.DeleteFunc(n.files, func(f *file) bool {
		if f.needed == 0 {
			unneeded = append(unneeded, f)
		}
		return f.needed == 0
	})
	n.mu.Unlock()
	for _, f := range unneeded {
		n.discard(f)
	}
}

func (n *Notes) discard(f *file) {
	f.discard.Do(func() {
		if err := f.journal.Discard(); err != nil { // a replay will find that its requests have rows
			n.log.Warn("usage spool: a finished file cannot be removed", "error", err)
		}
	})
}

func (r *Request) name() string { return strconv.FormatInt(r.serial, 10) }

// stop ends the noting of r, and returns the files that have its estimate.
func (r *Request) stop() []*file {
	r.notes.mu.Lock()
	defer r.notes.mu.Unlock()
	r.finished = true
	delete(r.notes.requests, r)
	return slices.Clone(r.files)
}

// Finish notes the final event, if there is an estimate for it to replace.
func (r *Request) Finish(final *record.Record) {
	for _, f := range r.stop() {
		if f.journal.Write(appendNote(nil, finalNote, r.name(), final)) != nil {
			r.notes.discard(f) // its estimate must not outlive the request; the next round notes the others again
		}
	}
}

// Done is called once the final event is in safe hands.
func (r *Request) Done() {
	n := r.notes
	n.mu.Lock()
	r.finished = true
	delete(n.requests, r)
	noted, closed := len(r.files) > 0, n.closed
	r.release(func(*file) bool { return true })
	n.mu.Unlock()
	if noted && closed { // there will be no next round
		n.sweep()
	}
}

// Close notes the requests under way for the last time. If the process exits before they
// end, they are recovered like those of one that died.
func (n *Notes) Close() {
	n.mu.Lock()
	n.closed = true
	if n.timer != nil {
		n.timer.Stop()
	}
	n.mu.Unlock()
	n.round()
}
