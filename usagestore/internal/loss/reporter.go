// Package loss tells the user of events that could not be stored.
package loss

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// patience is how long a wait goes on while no call of the callback returns. A call that
// is stuck may be waiting for the waiter, or be the waiter.
const patience = time.Second

// Reporter makes the calls of OnLost, one at a time, from a goroutine that runs while any
// is due. So a slow callback holds up no write, and costs a bounded queue.
type Reporter struct {
	onLost func(usagestore.Event, error)
	limit  int
	log    *slog.Logger

	mu       sync.Mutex
	waiting  []*record.Record
	logged   int // how many of waiting, from its start, Drain has logged
	running  bool
	queued   int64         // records that were ever added to waiting
	finished int64         // calls that have returned
	progress chan struct{} // closed and replaced when one does
}

// NewReporter returns a reporter that queues up to limit events for onLost. It logs the
// others whole, and all if onLost is nil.
func NewReporter(onLost func(usagestore.Event, error), limit int, log *slog.Logger) *Reporter {
	return &Reporter{onLost: onLost, limit: limit, log: log, progress: make(chan struct{})}
}

// Report takes lost records, and does not wait for the callback.
func (l *Reporter) Report(lost []*record.Record) {
	if l.onLost == nil {
		l.logAll("usage event lost", lost)
	} else if len(lost) > 0 {
		l.logAll("usage event lost, and too many are waiting for OnLost", l.enqueue(lost))
	}
}

func (l *Reporter) enqueue(lost []*record.Record) (excess []*record.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(lost), l.limit-len(l.waiting))
	l.waiting = append(l.waiting, lost[:n]...)
	l.queued += int64(n)
	if !l.running {
		l.running = true
		go l.deliver()
	}
	return lost[n:]
}

func (l *Reporter) deliver() {
	for r := l.next(); r != nil; r = l.next() {
		l.call(r)
		l.mu.Lock()
		l.finished++
		close(l.progress)
		l.progress = make(chan struct{})
		l.mu.Unlock()
	}
}

// next returns the record for the next call, or nil, which ends the goroutine.
func (l *Reporter) next() *record.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		l.waiting, l.running = nil, false
		return nil
	}
	r := l.waiting[0]
	l.waiting, l.logged = l.waiting[1:], max(l.logged-1, 0)
	return r
}

func (l *Reporter) call(r *record.Record) {
	defer func() {
		if p := recover(); p != nil {
			l.logAll(fmt.Sprint("usage event lost, and OnLost panicked: ", p), []*record.Record{r})
		}
	}()
	l.onLost(r.Event, r.Err)
}

func (l *Reporter) logAll(message string, lost []*record.Record) {
	for _, r := range lost {
		l.log.Error(message, "request_id", r.Event.RequestID, "error", r.Err, "event", r.Event)
	}
}

// Wait returns when the callback has had what was reported so far, when ctx ends, or when
// no call has returned for a second.
func (l *Reporter) Wait(ctx context.Context) {
	l.mu.Lock()
	goal := l.queued
	l.mu.Unlock()
	for {
		l.mu.Lock()
		finished, progress := l.finished, l.progress
		l.mu.Unlock()
		if finished >= goal {
			return
		}
		select {
		case <-progress:
		case <-time.After(patience):
			return
		case <-ctx.Done():
			return
		}
	}
}

// Drain is Wait for a process that may exit next. It fails if events are still waiting
// for the callback. They stay queued, and are logged too.
func (l *Reporter) Drain(ctx context.Context) error {
	l.Wait(ctx)
	l.mu.Lock()
	waiting, unlogged := len(l.waiting), l.waiting[l.logged:]
	l.logged = waiting
	l.mu.Unlock()
	if waiting == 0 {
		return nil
	}
	l.logAll("usage event lost, and still waiting for OnLost", unlogged)
	return fmt.Errorf("%d lost usage events are still waiting for OnLost, and have been logged", waiting)
}
