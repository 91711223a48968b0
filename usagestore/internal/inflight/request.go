package inflight

import (
	"strconv"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Request is a request under way.
type Request struct {
	notes    *Notes
	estimate func() usagestore.Event
	serial   int64

	// These are guarded by Notes.mu.
	current  *file   // the one that it would be recovered from, and so needs; nil until it is noted
	others   []*file // those that have, or are about to have, another estimate of it
	finished bool
}

func (r *Request) name() string { return strconv.FormatInt(r.serial, 10) }

// setCurrent makes r need f, which may be nil, instead of its current file. Notes.mu is held.
func (r *Request) setCurrent(f *file) {
	if r.current != nil {
		r.current.needed--
	}
	if f != nil {
		f.needed++
	}
	r.current = f
}

// Finish notes the final event, if there is an estimate for it to replace.
func (r *Request) Finish(final *record.Record) {
	n := r.notes
	n.mu.Lock()
	r.finished = true
	delete(n.requests, r)
	current, others := r.current, r.others
	n.mu.Unlock()

	// The withdrawals come first, so that a death between two writes leaves one record.
	r.withdrawFrom(others...)
	if current != nil {
		n.amend(current, appendNote(nil, finalNote, r.name(), final))
	}
}

// Done is called once the final event is in safe hands, or if there is none.
func (r *Request) Done() {
	n := r.notes
	n.mu.Lock()
	hasFinal, current, others, closed := r.finished, r.current, r.others, n.closed
	r.finished = true
	delete(n.requests, r)
	r.setCurrent(nil)
	n.mu.Unlock()

	if current == nil { // no estimate of it has been written
		return
	}
	if !hasFinal {
		r.withdrawFrom(others...)
		r.withdrawFrom(current)
	}
	if closed { // there will be no next round
		n.sweep()
	}
}

func (r *Request) withdrawFrom(files ...*file) {
	for _, f := range files {
		r.notes.amend(f, appendWithdrawal(nil, r.name()))
	}
}
