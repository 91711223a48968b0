// Package usagetest has a usage store in memory, for the unit tests of programs that meter,
// and [Run], the test suite that every usage store passes.
package usagetest

import (
	"context"
	"sync"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Store keeps events in memory, cleaned as a database would keep them. It is safe for
// concurrent use.
type Store struct {
	mu      sync.Mutex
	records []*record.Record
	failure error
	closed  bool
}

var _ usagestore.UsageStore = (*Store)(nil)

// New returns an empty store.
func New() *Store { return &Store{} }

// All returns the events in the order in which they were stored, even after Close.
func (s *Store) All() []usagestore.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := make([]usagestore.Event, len(s.records))
	for i, r := range s.records {
		events[i] = eventOf(r)
	}
	return events
}

// Fail makes Prepare, Store and every read return err, until it is called with nil. To play an
// outage, give it [usagestore.ErrUnavailable].
func (s *Store) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}

// check returns why the store cannot be used, or nil. s.mu is held.
func (s *Store) check() error {
	if s.closed {
		return usagestore.ErrClosed
	}
	return s.failure
}

// Prepare implements [usagestore.UsageStore].
func (s *Store) Prepare(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.check()
}

// Store implements [usagestore.UsageStore].
func (s *Store) Store(_ context.Context, event usagestore.Event) (usagestore.Result, error) {
	r := record.New(&event)
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.check()
	if err == nil {
		r.ID = int64(len(s.records) + 1)
		s.records = append(s.records, r)
	}
	return usagestore.Result{ID: r.ID, RequestID: r.Event.RequestID}, err
}

// Flush implements [usagestore.UsageStore]. Nothing is ever queued.
func (*Store) Flush(context.Context) (usagestore.FlushResult, error) {
	return usagestore.FlushResult{}, nil
}

// Close implements [usagestore.UsageStore].
func (s *Store) Close(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return nil
}
