package pg

import (
	"context"
	"sync"

	"github.com/tollgate/tollgate/tokenstore"
)

// maxQueued bounds the hashes that wait for the next query, and so that query too.
const maxQueued = 10_000

// outcome is the end of something that several callers wait for.
type outcome struct {
	done chan struct{}
	err  error // set before done is closed
}

func newOutcome() *outcome { return &outcome{done: make(chan struct{})} }

func (o *outcome) finish(err error) {
	o.err = err
	close(o.done)
}

func (o *outcome) wait(ctx context.Context) error {
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unavailable is what callers get while there is no connection, or no room.
var unavailable = func() *batch {
	b := newBatch()
	b.finish(tokenstore.ErrUnavailable)
	return b
}()

// batch is the hashes of one query. Its keys are fixed once it is sent, and its
// rows once it is finished.
type batch struct {
	*outcome
	rows map[tokenstore.Hash]*tokenstore.Row // nil: not found
}

func newBatch() *batch { return &batch{newOutcome(), map[tokenstore.Hash]*tokenstore.Row{}} }

// queue gathers lookups while a query runs, to send them as the next one.
type queue struct {
	ready chan struct{} // holds a signal when there may be something to take

	mu       sync.Mutex
	closed   bool
	waiting  *batch
	running  *batch                   // sent, and open for lookups to join
	evicted  map[tokenstore.Hash]bool // those of running that were invalidated since it was sent
	overflow int64                    // lookups turned away for lack of room
}

func newQueue() *queue {
	return &queue{ready: make(chan struct{}, 1), evicted: map[tokenstore.Hash]bool{}}
}

// add returns the batch that will answer for hash, and whether it was sent before
// the call. That happens only if join is set.
func (q *queue) add(hash tokenstore.Hash, join bool) (b *batch, joined bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return unavailable, false
	case join && q.running.has(hash) && !q.evicted[hash]:
		return q.running, true
	case q.waiting == nil:
		q.waiting = newBatch()
		signal(q.ready)
	case len(q.waiting.rows) >= maxQueued && !q.waiting.has(hash):
		q.overflow++
		return unavailable, false
	}
	q.waiting.rows[hash] = nil
	return q.waiting, false
}

func (b *batch) has(hash tokenstore.Hash) bool {
	if b == nil {
		return false
	}
	_, ok := b.rows[hash]
	return ok
}

// take returns the batch to send, or nil. Its taker must finish it.
func (q *queue) take(joinable bool) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.waiting
	q.waiting = nil
	if joinable {
		q.running = b
		clear(q.evicted)
	}
	return b
}

// invalidate keeps later lookups of hash from joining the query that is running,
// which may have read the old row. The zero hash stands for every token.
func (q *queue) invalidate(hash tokenstore.Hash) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case hash == tokenstore.Hash{}:
		q.running = nil
	case q.running.has(hash):
		q.evicted[hash] = true
	}
}

// seal keeps every later lookup from joining the query that is running.
func (q *queue) seal() { q.invalidate(tokenstore.Hash{}) }

func (q *queue) open() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = false
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting != nil {
		q.waiting.finish(tokenstore.ErrUnavailable)
	}
	q.closed, q.waiting, q.running = true, nil, nil
}

func (q *queue) overflows() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.overflow
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
