package dbi

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/spool"
)

// maxBatch keeps a transaction far below the write timeout, and is past the size
// at which larger ones stop being faster.
const maxBatch = 5000

// batchKind is where a batch's events are while they wait.
type batchKind int

const (
	awaited  batchKind = iota // with their callers
	inMemory                  // in records, and in the journal if there is a spool
	onDisk                    // in the journal alone
)

// batch is the events of one transaction.
type batch struct {
	kind    batchKind
	size    int
	records []*record
	journal *spool.Journal

	timer      *time.Timer
	due, taken bool

	// The outcome is set before settled is closed. reported is closed once OnLost
	// has been told of any loss.
	result            usagestore.FlushResult
	lastLoss          error
	settled, reported chan struct{}
}

// queue lines batches up for the one goroutine that is writing at any time. New
// events join the last batch until it is full or taken, so the slower the commits,
// the larger the batches.
type queue struct {
	interval  time.Duration
	maxQueued int
	spool     *spool.Dir
	drain     func() // writes batches until take returns nil

	mu       sync.Mutex
	batches  []*batch // the first may be taken
	inMemory int      // events in inMemory batches
	writing  bool
	closed   bool
	line     []byte // scratch
}

func newQueue(config Config, dir *spool.Dir, drain func()) *queue {
	return &queue{interval: config.FlushInterval, maxQueued: config.MaxQueued, spool: dir, drain: drain}
}

// addAwaited adds a record whose caller waits. If first is set, the caller is now
// the writer, and must call take and then handOver.
func (q *queue) addAwaited(r *record) (b *batch, first bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, false, ErrClosed
	}
	first, q.writing = !q.writing, true
	if b = q.last(awaited); b == nil {
		b = q.open(awaited, nil)
		q.hurry()
	}
	b.records = append(b.records, r)
	b.size++
	return b, first, nil
}

// addBehind adds a record whose caller does not wait. If there is no room, it
// returns a channel that is closed when there may be.
func (q *queue) addBehind(r *record) (room <-chan struct{}, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, ErrClosed
	}

	kind := inMemory
	if q.inMemory >= q.maxQueued {
		q.hurry()
		if q.spool == nil {
			return q.batches[0].settled, nil
		}
		kind = onDisk
	} else if q.last(onDisk) != nil {
		kind = onDisk // fill it, rather than leave many small ones
	}

	if q.spool != nil {
		q.line = r.appendLine(q.line[:0])
	}
	b := q.last(kind)
	if b == nil {
		b, err = q.openBehind(kind)
	} else if b.journal != nil {
		err = b.journal.Write(q.line)
	}
	if err != nil {
		return nil, err
	}
	if kind == inMemory {
		b.records = append(b.records, r)
		q.inMemory++
	}
	if b.size++; b.size == maxBatch { // waiting cannot make it larger
		q.hurry()
	}
	return nil, nil
}

// openBehind starts a batch, with q.line in its journal.
func (q *queue) openBehind(kind batchKind) (b *batch, err error) {
	var journal *spool.Journal
	if q.spool != nil {
		if journal, err = q.spool.NewJournal(); err != nil {
			return nil, err
		}
		if err := journal.Write(q.line); err != nil {
			return nil, errors.Join(err, journal.Discard())
		}
	}
	b = q.open(kind, journal)
	b.timer = time.AfterFunc(q.interval, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		b.due = true
		q.startWriter()
	})
	return b, nil
}

// last returns the last batch, if an event of this kind can join it.
func (q *queue) last(kind batchKind) *batch {
	if len(q.batches) == 0 {
		return nil
	}
	if b := q.batches[len(q.batches)-1]; b.kind == kind && !b.taken && b.size < maxBatch {
		return b
	}
	return nil
}

func (q *queue) open(kind batchKind, journal *spool.Journal) *batch {
	b := &batch{kind: kind, journal: journal, settled: make(chan struct{}), reported: make(chan struct{})}
	q.batches = append(q.batches, b)
	return b
}

// hurry makes every batch due, and starts a writer if there is none.
func (q *queue) hurry() {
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
	defer q.mu.Unlock()
	if !q.hasDue() {
		q.writing = false
		return nil
	}
	b := q.batches[0]
	b.taken = true
	if b.timer != nil {
		b.timer.Stop()
	}
	return b
}

// finish removes the batch that was taken, and wakes those who wait for it.
func (q *queue) finish(b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.batches = slices.Delete(q.batches, 0, 1)
	if b.kind == inMemory {
		q.inMemory -= b.size
	}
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
	q.hurry()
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
