package dbi

import (
	"bytes"
	"context"

	"github.com/tollgate/tollgate/usagestore/spool"
)

// drain is the writer, for as long as batches are due.
func (s *Store) drain() {
	for b := s.queue.take(); b != nil; b = s.queue.take() {
		s.writeBatch(b)
	}
}

// writeBatch decides the fate of every event in b.
func (s *Store) writeBatch(b *batch) {
	records := b.records
	if b.kind == onDisk {
		var err error
		if records, err = load(b.journal); err != nil {
			s.config.Logger.Error("usage spool: queued events cannot be read back, and are left for a replay", "error", err)
			s.release(b.journal)
			b.journal, b.result.Spooled = nil, b.size
		}
	}

	s.counts.written.Add(int64(s.write(context.Background(), records, live)))
	lost := s.settle(records, b.journal)

	if b.kind == awaited { // each caller reads its own record
		lost = nil
	} else {
		b.tally(records)
	}
	b.records = nil
	// OnLost may flush, so it must find this batch gone; and Close may follow at
	// once, so it must find the call under way.
	s.reportLost(lost, b.settled, b.reported)
	s.queue.finish(b)
}

func (b *batch) tally(records []*record) {
	for _, r := range records {
		switch {
		case r.lost != nil:
			b.result.Lost++
			b.lastLoss = r.lost
		case r.spooled:
			b.result.Spooled++
		default:
			b.result.Written++
		}
	}
}

func load(journal *spool.Journal) ([]*record, error) {
	text, err := journal.Lines()
	if err != nil {
		return nil, err
	}
	var records []*record
	for line := range bytes.Lines(text) {
		r, err := parseRecord(line)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

// writeMode says what is known of the events of a write.
type writeMode int

const (
	live     writeMode = iota // they are in no table
	doubtful                  // an attempt of this write may have committed them
	replayed                  // they come from the spool, and may be in the table
)

// write commits what it can of records, sets the failure of the others, and returns
// the number of rows that it added or, if not replaying, found it had added. When a
// row is refused it halves the batch until that row is alone.
func (s *Store) write(ctx context.Context, records []*record, mode writeMode) int {
	if len(records) == 0 {
		return 0
	}
	added, f := s.commit(ctx, records, mode)
	switch {
	case f == nil && mode == replayed:
		return added
	case f == nil:
		s.wakeReplay()
		return len(records)
	case f.class == rowRefused && len(records) > 1:
		if f.unknown && mode == live {
			mode = doubtful
		}
		half := len(records) / 2
		return s.write(ctx, records[:half], mode) + s.write(ctx, records[half:], mode)
	}
	for _, r := range records {
		r.failure = f
	}
	return 0
}

// commit is one transaction, with its one retry.
func (s *Store) commit(caller context.Context, records []*record, mode writeMode) (added int, f *failure) {
	ctx, cancel := context.WithTimeout(caller, s.config.WriteTimeout)
	defer cancel()

	unknown, gate := mode == doubtful, s.outage.down
	if mode == replayed {
		gate = s.outage.backingOff
	}
	if f = gate(); f == nil {
		if f = s.ensureSchema(ctx); f == nil {
			f = s.retry(ctx, func() *failure {
				var err error
				added, err = s.db.insert(ctx, records, unknown || mode == replayed)
				f := s.classify(err)
				unknown = unknown || f != nil && f.unknown
				return f
			})
		}
		f = s.observe(caller, writing, f)
	}
	if f == nil {
		return added, nil
	}
	marked := *f
	marked.unknown = unknown
	return 0, &marked
}

// retry makes a second attempt, on a new connection, if that may help.
func (s *Store) retry(ctx context.Context, try func() *failure) *failure {
	f := try()
	if f == nil || !f.transient() || f.final {
		return f
	}
	s.db.disconnect() // its other connections are as stale, or go to the same demoted server
	if ctx.Err() != nil {
		return f
	}
	return try()
}
