package backlog

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Memory is the backlog of a store without a spool, and its own [Source]. It holds the
// records of tracked requests, and loses the others, whose callers hear of that.
//
// Its bound is kept by refusing new requests, so that it has room for every request that
// it has admitted.
type Memory struct {
	limit  int
	size   atomic.Int64 // of held, for requests to read without the lock
	closed atomic.Bool  // set under mu

	mu    sync.Mutex
	held  []*record.Record
	batch int // how many of them the last Next returned
}

// NewMemory returns a backlog that refuses requests once it holds limit records.
func NewMemory(limit int) *Memory { return &Memory{limit: limit} }

// Prepare implements [Backlog].
func (*Memory) Prepare() error { return nil }

// Durable implements [Backlog].
func (*Memory) Durable() bool { return false }

// Track implements [Backlog].
func (m *Memory) Track(func() usagestore.Event) (Request, error) {
	if m.closed.Load() {
		return nil, usagestore.ErrClosed
	}
	return unnoted{}, m.checkRoom()
}

func (m *Memory) checkRoom() error {
	if held := m.Len(); held >= m.limit {
		return fmt.Errorf("%w: %d events are waiting in memory for the database", usagestore.ErrQueueFull, held)
	}
	return nil
}

// unnoted is a request of which nothing is on disk.
type unnoted struct{}

func (unnoted) Finish(*record.Record) {}
func (unnoted) Done()                 {}

// NewJournal implements [Backlog].
func (*Memory) NewJournal() Journal { return noJournal{} }

type noJournal struct{}

func (noJournal) Add(*record.Record) error        { return nil }
func (noJournal) Load() ([]*record.Record, error) { return nil, nil }
func (noJournal) Release() bool                   { return false }
func (noJournal) Discard()                        {}

// Settle implements [Backlog].
func (m *Memory) Settle(records []*record.Record, _ Journal) {
	postponed, refused := unwritten(records)
	record.SetState(refused, record.Lost)
	if len(postponed) == 0 {
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range postponed {
		r.State = record.Lost
		if r.Tracked && !m.closed.Load() {
			m.held = append(m.held, new(*r)) // a copy, since its caller goes on to read r
			r.State = record.Held
		}
	}
	m.size.Store(int64(len(m.held)))
}

// Sources implements [Backlog].
func (m *Memory) Sources() []Source { return []Source{m} }

// Len returns the number of records that are held.
func (m *Memory) Len() int { return int(m.size.Load()) }

// Events returns the events that are held.
func (m *Memory) Events() []usagestore.Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	return record.Events(m.held)
}

// Watch implements [Backlog].
func (m *Memory) Watch() func() bool { return func() bool { return m.Len() == 0 } }

// Size implements [Backlog].
func (m *Memory) Size() Size { return Size{Held: m.Len()} }

// Close implements [Backlog].
func (m *Memory) Close() []*record.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A replay that fails halfway leaves the records that it has written among the others.
	lost := slices.DeleteFunc(m.held, func(r *record.Record) bool { return r.State == record.Written })
	m.held, m.batch = nil, 0
	m.size.Store(0)
	m.closed.Store(true)
	record.SetState(lost, record.Lost)
	return lost
}

// Next implements [Source].
func (m *Memory) Next(limit int) (Batch, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.batch = min(limit, len(m.held))
	return Batch{Records: slices.Clone(m.held[:m.batch]), Rule: record.SameEvent, Entries: m.batch}, nil
}

// Consume implements [Source].
func (m *Memory) Consume() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.held[:m.batch])
	m.held, m.batch = m.held[m.batch:], 0
	m.size.Store(int64(len(m.held)))
	return nil
}

// More implements [Source].
func (m *Memory) More() (bool, error) { return m.Len() > 0, nil }

// Skipped implements [Source].
func (*Memory) Skipped() error { return nil }

// Release implements [Source].
func (*Memory) Release() error { return nil }
