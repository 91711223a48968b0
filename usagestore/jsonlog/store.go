package jsonlog

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Store is a JSON log. It is safe for concurrent use. A store that is only read from creates
// nothing, and needs no right to write.
type Store struct {
	config Config

	life context.Context // ends with Close
	end  context.CancelCauseFunc

	mu      sync.Mutex
	writer  writer         // nil until a Prepare or a Store has opened one
	writing sync.WaitGroup // is added to under mu, while life lasts

	written, failed atomic.Int64
	lastRead        atomic.Pointer[tally]
}

var _ usagestore.UsageStore = (*Store)(nil)

// writer adds events to one layout. Only close may not be called concurrently.
type writer interface {
	prepare() error
	write(r *record.Record) error
	close() error
}

// New returns a store that has not touched its path yet. On a system without flock the error
// is [errors.ErrUnsupported].
func New(config Config) (*Store, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("jsonlog: %w", err)
	}
	s := &Store{config: config}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.lastRead.Store(&tally{})
	return s, nil
}

// Prepare creates the file or the directory if it is missing, and checks that events can be
// added to it.
func (s *Store) Prepare(context.Context) error { return s.withWriter(writer.prepare) }

// Store returns once the event is on disk. Concurrent callers share a write and an fsync.
// There is no queue: with [usagestore.ErrUnavailable] the event is not in the log, and with
// [usagestore.ErrOutcomeUnknown], which follows a failed fsync, it may not stay there.
func (s *Store) Store(_ context.Context, event usagestore.Event) (usagestore.Result, error) {
	r := record.New(&event)
	err := s.withWriter(func(w writer) error { return w.write(r) })
	if err == nil {
		s.written.Add(1)
	} else {
		s.failed.Add(1)
	}
	return usagestore.Result{RequestID: r.Event.RequestID}, err
}

func (s *Store) withWriter(use func(writer) error) error {
	w, err := s.beginWrite()
	if err != nil {
		return err
	}
	defer s.writing.Done()
	return describe(use(w))
}

func (s *Store) beginWrite() (writer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.life.Err() != nil:
		return nil, usagestore.ErrClosed
	case s.writer != nil:
	case s.config.mode() == Dir:
		s.writer = newDirWriter(s.config)
	default:
		s.writer = newFileWriter(s.config)
	}
	s.writing.Add(1)
	return s.writer, nil
}

// describe makes a failure of the files one of the errors of a store.
func describe(err error) error {
	if err == nil || errors.Is(err, usagestore.ErrOutcomeUnknown) {
		return err
	}
	return fmt.Errorf("%w: %w", usagestore.ErrUnavailable, err)
}

// Flush implements [usagestore.UsageStore]. Nothing is ever queued.
func (*Store) Flush(context.Context) (usagestore.FlushResult, error) {
	return usagestore.FlushResult{}, nil
}

// Close ends the reads that are running, and waits for the writes, whatever becomes of ctx.
// It can be repeated.
func (s *Store) Close(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(usagestore.ErrClosed)
	s.writing.Wait()
	if s.writer == nil {
		return nil
	}
	return s.writer.close()
}

// Stats is a snapshot of a store's counters.
type Stats struct {
	// Written and Failed count the calls of Store, by whether they returned an error.
	Written, Failed int64
	// Readable counts the events that the last whole read found, whatever its filter, and
	// Unreadable the lines or files that it had to skip.
	Readable, Unreadable int64
}

// Stats returns the counters.
func (s *Store) Stats() Stats {
	read := s.lastRead.Load()
	return Stats{Written: s.written.Load(), Failed: s.failed.Load(), Readable: read.readable, Unreadable: read.unreadable}
}
