package dbi

import (
	"context"
	"errors"

	"github.com/tollgate/tollgate/usagestore/spool"
)

const replayBatch = 500

// ReplayResult is the outcome of one batch of a replay.
type ReplayResult struct {
	// Replayed counts the rows that were added. Consumed counts the lines that are
	// done with: added, found in the table already, refused or unreadable.
	Replayed, Consumed int
	// Remaining means that the spool has more, beside what other processes hold.
	Remaining bool
}

type replayer struct {
	turn   chan struct{} // held by whoever uses the other fields
	reader *spool.Reader
	limit  int // less than replayBatch while a full batch takes too long
}

func newReplayer(dir *spool.Dir) *replayer {
	return &replayer{turn: make(chan struct{}, 1), reader: dir.NewReader(), limit: replayBatch}
}

// withReader runs fn when it has the reader to itself.
func (r *replayer) withReader(ctx context.Context, fn func() error) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
		return fn()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// releaseSpool leaves a half-replayed file to other processes.
func (s *Store) releaseSpool(ctx context.Context) error {
	if s.replayer == nil {
		return nil
	}
	return s.replayer.withReader(ctx, s.replayer.reader.Release)
}

// ReplaySpool writes up to 500 spooled events in one transaction, skipping those
// that the table has. The store does this by itself; the method is for scripts
// that want to watch it, and for tests. After an error, nothing is lost.
func (s *Store) ReplaySpool(ctx context.Context) (ReplayResult, error) {
	if s.replayer == nil {
		return ReplayResult{}, nil
	}
	ctx, release, err := s.during(ctx)
	if err != nil {
		return ReplayResult{}, err
	}
	defer release()
	result, reported, err := s.replayOnce(ctx)
	s.awaitReports(ctx, reported)
	return result, err
}

// replayOnce closes reported when OnLost has heard of the batch's refusals.
func (s *Store) replayOnce(ctx context.Context) (result ReplayResult, reported chan struct{}, err error) {
	r := s.replayer
	reported, released := make(chan struct{}), make(chan struct{})
	defer close(released)

	var lost []*record
	err = r.withReader(ctx, func() (err error) {
		if s.recovery.stopping.Err() != nil {
			return ErrClosed
		}
		if result, lost, err = s.replayLines(ctx); err == nil {
			result.Remaining, err = r.reader.More()
		}
		if err != nil {
			result.Remaining = true
			return errors.Join(err, r.reader.Release())
		}
		return nil
	})
	s.reportLost(lost, released, reported)
	return result, reported, err
}

func (s *Store) replayLines(ctx context.Context) (result ReplayResult, lost []*record, err error) {
	lines, err := s.replayer.reader.Next(s.replayer.limit)
	if err != nil || len(lines) == 0 {
		return result, nil, err
	}
	batch := parseLines(lines)
	result.Replayed = s.write(ctx, batch.records, replayed)
	s.counts.replayed.Add(int64(result.Replayed))

	rejected := batch.unreadable
	for i, r := range batch.records {
		switch {
		case r.failure == nil:
		case r.failure.class == rowRefused:
			r.lost, lost = r.failure.err(), append(lost, r)
			rejected = append(append(rejected, batch.lines[i]...), '\n')
		case ctx.Err() != nil:
			return result, nil, context.Cause(ctx)
		default:
			if r.failure.slow {
				s.replayer.limit = max(len(lines)/4, 1)
			}
			return result, nil, errors.New(r.failure.text) // the next replay will know the outcome
		}
	}
	if len(rejected) > 0 {
		s.reject(rejected)
	}
	s.replayer.limit = min(s.replayer.limit*5/4+1, replayBatch)
	for _, cause := range batch.causes {
		s.config.Logger.Warn("usage spool: a line cannot be read, and is kept under rejected/", "spool", s.config.SpoolDir, "cause", cause)
	}
	s.counts.lost.Add(int64(len(lost)))
	s.counts.unreadable.Add(int64(len(batch.causes)))
	result.Consumed = len(lines)
	return result, lost, s.replayer.reader.Consume()
}

// parsedLines is a batch of the spool, without the repeats within it.
type parsedLines struct {
	records []*record
	lines   [][]byte // of records

	unreadable []byte
	causes     []error
}

func parseLines(lines [][]byte) (p parsedLines) {
	seen := make(map[repeatKey]bool, len(lines))
	for _, line := range lines {
		r, err := parseRecord(line)
		if err != nil {
			p.unreadable, p.causes = append(append(p.unreadable, line...), '\n'), append(p.causes, err)
			continue
		}
		if key := r.key(); key.requestID == "" || !seen[key] {
			seen[key] = true
			p.records, p.lines = append(p.records, r), append(p.lines, line)
		}
	}
	return p
}
