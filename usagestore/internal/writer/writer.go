// Package writer is the live path of the usage store: it gathers records into batches,
// commits one batch at a time, and gives what fails to the backlog.
package writer

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/backlog"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Config configures a [Writer].
type Config struct {
	// Interval turns write-behind on. MaxQueued bounds the records that it has in memory,
	// and Timeout a caller's wait for room.
	Interval  time.Duration
	MaxQueued int
	Timeout   time.Duration

	// Commit marks each record as written, or sets its error.
	Commit func([]*record.Record)
	// Outage returns the cause of the current outage, or nil.
	Outage  func() error
	Backlog backlog.Backlog
	// Lost takes the lost records whose callers have gone.
	Lost func([]*record.Record)
	// Settled is called when records have been written or added to the backlog.
	Settled func()
	Logger  *slog.Logger
}

// Writer is safe for concurrent use.
type Writer struct {
	config Config
	queue  queue

	written, spooled, lost atomic.Int64
	postponed              atomic.Int64 // spooled or held
	warnedAt               atomic.Int64 // the minute of the last warning about the journal
}

// New returns a writer. It has a goroutine only while a batch is due.
func New(config Config) *Writer {
	w := &Writer{config: config}
	w.queue = queue{interval: config.Interval, maxQueued: config.MaxQueued, backlog: config.Backlog, drain: w.drain}
	return w
}

// Store takes a record, which the caller must leave alone from then on.
func (w *Writer) Store(r *record.Record) (usagestore.Result, error) {
	result := usagestore.Result{RequestID: r.Event.RequestID}
	var err error
	if w.config.Interval == 0 {
		err = w.writeNow(r)
	} else {
		result.Queued, err = w.writeBehind(r)
	}
	if result.Queued {
		return result, nil
	}
	if err != nil { // it has joined no batch
		r.Err = err
		w.settle([]*record.Record{r}, nil)
	}

	result.Queued, result.Spooled = r.State == record.Held, r.State == record.Spooled
	switch r.State {
	case record.Written:
		result.ID = r.ID
	case record.Lost:
		return result, r.Err
	default:
	}
	return result, nil
}

// writeBehind queues r or, if that cannot be done safely, writes it at once.
func (w *Writer) writeBehind(r *record.Record) (queued bool, err error) {
	b, err := w.awaitPlace()
	if err != nil {
		return false, err
	}
	if err := b.journal.Add(r); err != nil {
		w.queue.cancel(b)
		minute := time.Now().Unix() / 60
		lastWarned := w.warnedAt.Swap(minute)
		if lastWarned != minute {
			w.config.Logger.Error("usage spool: events cannot be queued safely, so each waits for its commit", "error", err)
		}
		return false, w.writeNow(r)
	}
	w.queue.confirm(b, r)
	return true, nil
}

// awaitPlace reserves a place in the queue, and waits for one if it is full.
func (w *Writer) awaitPlace() (*batch, error) {
	var timeout <-chan time.Time
	for {
		b, room, err := w.queue.reserve()
		if room == nil {
			return b, err
		}
		if timeout == nil {
			timeout = time.After(w.config.Timeout)
		}
		select {
		case <-room:
			// In an outage the queue has room only because it has given its events up.
			if err := w.config.Outage(); err != nil {
				return nil, fmt.Errorf("%w: %w", usagestore.ErrQueueFull, err)
			}
		case <-timeout:
			return nil, fmt.Errorf("%w for %v (MaxQueued is %d)", usagestore.ErrQueueFull, w.config.Timeout, w.config.MaxQueued)
		}
	}
}

// writeNow returns once r has its final state. A caller who finds no write under way does
// the writing, which spares a lone caller two goroutine switches.
func (w *Writer) writeNow(r *record.Record) error {
	b, lead, err := w.queue.addAwaited(r)
	if err != nil {
		return err
	}
	if lead {
		w.leadOneBatch()
	}
	<-b.settled
	return nil
}

func (w *Writer) leadOneBatch() {
	defer w.queue.handOver()
	w.writeBatch(w.queue.take())
}

// drain is the writer's goroutine.
func (w *Writer) drain() {
	for b := w.queue.take(); b != nil; b = w.queue.take() {
		w.writeBatch(b)
	}
}

// writeBatch gives every event in b its final state.
func (w *Writer) writeBatch(b *batch) {
	defer w.queue.finish(b)
	defer func() { b.postponed = w.Postponed() }()
	records := b.records
	if b.kind == onDisk {
		var err error
		records, err = b.journal.Load()
		if err != nil {
			w.config.Logger.Error("usage spool: queued events cannot be read back, and are left for a replay", "error", err)
			b.journal.Release()
			b.result.Spooled = b.size
			w.postponed.Add(int64(b.size))
			return
		}
	}

	w.commit(records)
	result, lost := w.settle(records, b.journal)
	if b.kind == awaited { // each caller reads its own record
		return
	}
	b.result = result
	if len(lost) > 0 {
		b.lastLoss = lost[len(lost)-1].Err
		w.config.Lost(lost)
	}
}

// commit turns a panic, of a driver for instance, into a write of unknown outcome.
func (w *Writer) commit(records []*record.Record) {
	defer func() {
		p := recover()
		if p == nil {
			return
		}
		// The panic's value may quote a row or a password.
		err := &database.Error{Class: database.Transient, Text: fmt.Sprintf("the write panicked with a %T", p), OutcomeUnknown: true}
		w.config.Logger.Error("usage database: "+err.Text, "stack", string(debug.Stack()))
		for _, r := range records {
			if r.State != record.Written {
				r.Err = err
			}
		}
	}()
	w.config.Commit(records)
}

// settle gives the records that are not written to the backlog, and counts them all.
func (w *Writer) settle(records []*record.Record, journal backlog.Journal) (result usagestore.FlushResult, lost []*record.Record) {
	w.config.Backlog.Settle(records, journal)
	for _, r := range records {
		switch r.State {
		case record.Written:
			result.Written++
		case record.Spooled:
			result.Spooled++
		case record.Held:
			result.Held++
		default:
			lost = append(lost, r)
		}
	}
	result.Lost = len(lost)
	w.written.Add(int64(result.Written))
	w.spooled.Add(int64(result.Spooled))
	w.lost.Add(int64(result.Lost))
	w.postponed.Add(int64(result.Spooled + result.Held))
	if result.Lost < len(records) {
		w.config.Settled()
	}
	return result, lost
}

// Stats is a snapshot of a writer's counters.
type Stats struct {
	Queued                 int
	Written, Spooled, Lost int64
}

// Stats returns the counters.
func (w *Writer) Stats() Stats {
	return Stats{Queued: w.queue.size(), Written: w.written.Load(), Spooled: w.spooled.Load(), Lost: w.lost.Load()}
}
