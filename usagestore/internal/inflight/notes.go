// Package inflight notes the requests under way on disk, so that the death of the process
// does not make them free.
//
// Once a second, the estimates of all such requests go to a new file. The file before it
// is deleted or, if a request that has ended still needs it, the estimates in it are
// withdrawn. A request that ends adds its final event to one file and withdraws its
// estimate from every other, before that event goes anywhere else. So whatever the process
// has left when it dies, an estimate that stands belongs to a request that has no row.
// A request that no file mentions, as most are, costs no I/O.
package inflight

import (
	"log/slog"
	"maps"
	"slices"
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
	needed  int // by this many requests, and by the round that writes it; guarded by Notes.mu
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
	requests, err := n.noteAll()
	if err != nil && !n.failing {
		n.log.Error("usage spool: requests under way cannot be noted, so they would go unbilled if the process died", "error", err)
	}
	n.failing = err != nil
	n.sweep()
	n.withdrawOldEstimates(requests)
}

// noteAll writes a new file, and returns the requests that it is for.
func (n *Notes) noteAll() ([]*Request, error) {
	n.mu.Lock()
	requests := slices.Collect(maps.Keys(n.requests))
	n.mu.Unlock()
	if len(requests) == 0 {
		return nil, nil
	}
	journal, err := n.dir.NewNotes()
	if err != nil {
		return nil, err
	}
	f := &file{journal: journal, needed: 1}
	requests = n.attach(f, requests)

	var lines []byte
	for _, r := range requests {
		lines = appendNote(lines, estimateNote, r.name(), record.New(new(r.estimate())))
	}
	err = journal.Write(lines)
	n.settle(f, requests, err == nil)
	return requests, err
}

// attach tells the requests that have not finished that f will mention them, and returns them.
func (n *Notes) attach(f *file, requests []*Request) []*Request {
	n.mu.Lock()
	defer n.mu.Unlock()
	requests = slices.DeleteFunc(requests, func(r *Request) bool { return r.finished })
	for _, r := range requests {
		if r.current == nil {
			r.setCurrent(f)
		} else {
			r.others = append(r.others, f)
		}
	}
	n.files = append(n.files, f)
	return requests
}

// settle ends the writing of f, which becomes the requests' current file if it was written.
// A request that has finished meanwhile keeps the file that has its final event.
func (n *Notes) settle(f *file, requests []*Request, written bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f.needed--
	for _, r := range requests {
		switch {
		case r.finished:
		case written && r.current != f:
			r.others = []*file{r.current}
			r.setCurrent(f)
		case !written && r.current == f:
			r.others = []*file{f}
			r.setCurrent(nil)
		}
	}
}

// withdrawOldEstimates leaves each request mentioned by its current file alone.
func (n *Notes) withdrawOldEstimates(requests []*Request) {
	withdrawals := map[*file][]byte{}
	n.mu.Lock()
	for _, r := range requests {
		for _, f := range r.others {
			withdrawals[f] = appendWithdrawal(withdrawals[f], r.name())
		}
	}
	n.mu.Unlock()

	for f, lines := range withdrawals {
		n.amend(f, lines)
	}

	// Only now, because a request that ends meanwhile must withdraw them itself.
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range requests {
		r.others = nil
	}
}

// amend adds lines that replace estimates in f, unless it has been deleted. If they cannot
// be written it deletes f, and the next round notes the requests under way again.
func (n *Notes) amend(f *file, lines []byte) {
	if err := f.journal.Write(lines); err != nil {
		n.discard(f)
	}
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
