package writer

import (
	"slices"
	"sync"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/backlog"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// maxBatch keeps a transaction far below the write timeout, and is past the size
// at which larger ones stop being faster.
const maxBatch = 5000

// batchKind is where a batch's events are while they wait.
type batchKind int

const (
	awaited  batchKind = iota // with their callers
	inMemory                  // in records, and in the journal
	onDisk                    // in the journal alone
)

// batch is the events of one transaction.
type batch struct {
	kind    batchKind
	journal backlog.Journal // nil if the batch is awaited
	// joining counts the callers who have a place, and are writing to the journal.
	joining sync.WaitGroup

	// These are guarded by queue.mu until the batch is taken and nobody is joining.
	size    int
	records []*record.Record
	timer   *time.Timer
	due     bool
	sealed  bool // no further event may join

	// The outcome is set before settled is closed.
	result    usagestore.FlushResult
	lastLoss  error
	postponed int64 // the writer's count, once it had this batch's
	settled   chan struct{}
}

// queue lines batches up for the one goroutine that is writing at any time. New
// events join the last batch until it is full or taken, so the slower the commits,
// the larger the batches. It does no I/O.
type queue struct {
	interval  time.Duration
	maxQueued int
	backlog   backlog.Backlog
	drain     func() // writes batches until take returns nil

	mu       sync.Mutex
	batches  []*batch // the first may be taken
	inMemory int      // events in inMemory batches
	writing  bool
	closed   bool
}

// addAwaited adds a record whose caller waits. If lead is set, the caller is now
// the writer, and must call take and then handOver.
func (q *queue) addAwaited(r *record.Record) (b *batch, lead bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, false, usagestore.ErrClosed
	}
	lead, q.writing = !q.writing, true
	b = q.joinable(awaited)
	if b == nil {
		b = q.open(awaited)
		q.makeAllDue()
	}
	b.records = append(b.records, r)
	b.size++
	return b, lead, nil
}

// reserve gives a caller who does not wait a place in a batch. The caller writes to its
// journal, and must then call confirm or cancel. If there is no room, reserve returns a
// channel that is closed when there may be.
func (q *queue) reserve() (b *batch, room <-chan struct{}, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, nil, usagestore.ErrClosed
	}

	full := q.inMemory >= q.maxQueued
	if full {
		q.makeAllDue()
	}
	kind := inMemory
	switch {
	case full && !q.backlog.Durable():
		return nil, q.batches[0].settled, nil
	case full, q.joinable(onDisk) != nil: // fill it, rather than leave many small ones
		kind = onDisk
	}

	b = q.joinable(kind)
	if b == nil {
		b = q.openBehind(kind)
	}
	b.joining.Add(1)
	q.resize(b, 1)
	if b.size == maxBatch { // waiting cannot make it larger
		q.makeAllDue()
	}
	return b, nil, nil
}

// confirm puts r in the place that was reserved.
func (q *queue) confirm(b *batch, r *record.Record) {
	defer b.joining.Done()
	if b.kind == inMemory {
		q.mu.Lock()
		defer q.mu.Unlock()
		b.records = append(b.records, r)
	}
}

// cancel gives a place back, because the journal has failed. Later events try a new one.
func (q *queue) cancel(b *batch) {
	defer b.joining.Done()
	q.mu.Lock()
	defer q.mu.Unlock()
	b.sealed = true
	q.resize(b, -1)
}

// resize changes the number of events in b. q.mu is held.
func (q *queue) resize(b *batch, by int) {
	b.size += by
	if b.kind == inMemory {
		q.inMemory += by
	}
}

// joinable returns the last batch, if an event of this kind can join it. q.mu is held.
func (q *queue) joinable(kind batchKind) *batch {
	if len(q.batches) == 0 {
		return nil
	}
	if b := q.batches[len(q.batches)-1]; b.kind == kind && !b.sealed && b.size < maxBatch {
		return b
	}
	return nil
}

func (q *queue) open(kind batchKind) *batch {
	b := &batch{kind: kind, settled: make(chan struct{})}
	q.batches = append(q.batches, b)
	return b
}

// openBehind starts a batch that is due after the interval. q.mu is held.
func (q *queue) openBehind(kind batchKind) *batch {
	b := q.open(kind)
	b.journal = q.backlog.NewJournal()
	b.timer = time.AfterFunc(q.interval, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		b.due = true
		q.startWriter()
	})
	return b
}

// makeAllDue has every batch written without waiting for its timer. q.mu is held.
func (q *queue) makeAllDue() {
	for _, b := range q.batches {
		b.due = true
	}
	q.startWriter()
}

func (q *queue) hasDue() bool { return len(q.batches) > 0 && q.batches[0].due }

func (q *queue) startWriter() {
	if !q.writing && q.hasDue() {
		q.writing = true
		go q.drain()
	}
}

// take gives the writer the next batch that is due, or nil, which ends its turn.
func (q *queue) take() *batch {
	q.mu.Lock()
	if !q.hasDue() {
		q.writing = false
		q.mu.Unlock()
		return nil
	}
	b := q.batches[0]
	b.sealed = true
	if b.timer != nil {
		b.timer.Stop()
	}
	q.mu.Unlock()

	b.joining.Wait()
	return b
}

// finish removes the batch that was taken, and wakes those who wait for it.
func (q *queue) finish(b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.batches = slices.Delete(q.batches, 0, 1)
	q.resize(b, -b.size)
	b.records = nil
	close(b.settled)
}

// handOver ends the turn of a caller who was the writer.
func (q *queue) handOver() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.writing = false
	q.startWriter()
}

// flush starts the writing of every batch, and returns those that no caller awaits
// or, if it is the last flush, all.
func (q *queue) flush(last bool) []*batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = q.closed || last
	q.makeAllDue()
	return slices.DeleteFunc(slices.Clone(q.batches), func(b *batch) bool { return b.kind == awaited && !last })
}

// size counts the events that wait, in memory or on disk.
func (q *queue) size() (events int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, b := range q.batches {
		events += b.size
	}
	return events
}

// unjournaled returns the events that wait and have no copy on disk.
func (q *queue) unjournaled() (events []usagestore.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, b := range q.batches {
		if b.kind == awaited || !q.backlog.Durable() {
			events = append(events, record.Events(b.records)...)
		}
	}
	return events
}
