package backlog

import (
	"fmt"
	"log/slog"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/inflight"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/spool"
)

// Spool is the backlog of a store with a spool directory. If that cannot be written, it
// falls back on memory.
type Spool struct {
	dir      *spool.Dir
	fallback *Memory
	notes    *inflight.Notes
	log      *slog.Logger
}

// NewSpool returns the backlog in dir. It does no I/O.
func NewSpool(dir *spool.Dir, fallback *Memory, log *slog.Logger) *Spool {
	return &Spool{dir: dir, fallback: fallback, notes: inflight.New(dir, log), log: log}
}

// Prepare implements [Backlog].
func (s *Spool) Prepare() error {
	if err := s.dir.Create(); err != nil {
		return fmt.Errorf("usage spool: %w", err)
	}
	return nil
}

// Durable implements [Backlog].
func (*Spool) Durable() bool { return true }

// Track implements [Backlog].
func (s *Spool) Track(estimate func() usagestore.Event) (Request, error) {
	if err := s.fallback.checkRoom(); err != nil {
		return nil, err
	}
	return s.notes.Track(estimate), nil
}

// NewJournal implements [Backlog].
func (s *Spool) NewJournal() Journal { return &journal{dir: s.dir, log: s.log} }

// Settle implements [Backlog].
func (s *Spool) Settle(records []*record.Record, journal Journal) {
	postponed, refused := unwritten(records)
	var err error
	if len(postponed) > 0 {
		// Copying them keeps a long outage in one file, not in one for each batch.
		err = s.dir.Append(record.Lines(postponed))
	}
	if err != nil && journal != nil {
		onDisk := journal.Release()
		if onDisk { // the journal has them all, and its replay will report the refusals
			record.SetState(append(postponed, refused...), record.Spooled)
			return
		}
	}

	s.reject(record.Lines(refused))
	record.SetState(refused, record.Lost)
	if journal != nil {
		journal.Discard()
	}
	if err == nil {
		record.SetState(postponed, record.Spooled)
		return
	}
	for _, r := range postponed {
		r.Err = fmt.Errorf("%w; and the spool failed: %w", r.Err, err)
	}
	s.fallback.Settle(postponed, nil)
}

// reject keeps lines under rejected/ or, failing that, in the log. They must not hold up a
// replay, which may be what frees the disk.
func (s *Spool) reject(lines []byte) {
	if len(lines) == 0 {
		return
	}
	if err := s.dir.Reject(lines); err != nil {
		s.log.Error("usage spool: lines cannot be kept under rejected/", "error", err, "lines", string(lines))
	}
}

// Sources implements [Backlog]. Notes come last, so that an estimate finds the true event
// of its request in the table, if there is one.
func (s *Spool) Sources() []Source {
	return []Source{s.fallback, &eventSource{Reader: s.dir.NewReader(), spool: s}, &noteSource{spool: s}}
}

// Watch implements [Backlog].
func (s *Spool) Watch() func() bool {
	leftDisk, leftMemory := s.dir.Watch(), s.fallback.Watch()
	return func() bool { return leftDisk() && leftMemory() }
}

// Size implements [Backlog]. It lists the directory.
func (s *Spool) Size() Size {
	size := s.fallback.Size()
	size.Files, size.Bytes, _ = s.dir.Backlog() // the replay reports a directory that cannot be read
	return size
}

// Close implements [Backlog].
func (s *Spool) Close() []*record.Record {
	s.notes.Close()
	return s.fallback.Close()
}
