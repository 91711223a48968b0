package dbi

import (
	"context"
	"fmt"
	"iter"

	"github.com/tollgate/tollgate/usagestore"
)

var _ usagestore.Reader = (*Store)(nil)

// Report implements [usagestore.UsageStore]. It flushes, and then is [Reader.Report]: it
// has connections of its own, and its failure is no outage for writes.
func (s *Store) Report(ctx context.Context, filter usagestore.Filter) (report usagestore.Report, err error) {
	err = s.afterFlush(ctx, func() (err error) {
		report, err = s.reader.Report(ctx, filter)
		return err
	})
	return report, err
}

// Summarize flushes, and then is [Reader.Summarize].
func (s *Store) Summarize(ctx context.Context, query usagestore.Query) (groups []usagestore.Group, err error) {
	err = s.afterFlush(ctx, func() (err error) {
		groups, err = s.reader.Summarize(ctx, query)
		return err
	})
	return groups, err
}

// Events flushes when the loop begins, and then is [Reader.Events].
func (s *Store) Events(ctx context.Context, filter usagestore.Filter) iter.Seq2[usagestore.Event, error] {
	return func(yield func(usagestore.Event, error) bool) {
		err := s.afterFlush(ctx, func() error {
			for event, err := range s.reader.Events(ctx, filter) {
				if err != nil || !yield(event, nil) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			yield(usagestore.Event{}, err)
		}
	}
}

// afterFlush calls read once the queue is written and, if that can be done, the schema applied.
func (s *Store) afterFlush(ctx context.Context, read func() error) error {
	// A loss is for OnLost to hear of, and the end of ctx fails the read.
	_, _ = s.writer.Flush().Wait(ctx)
	// A SQLite file that is opened beside the WAL of the one that it replaced is corrupted.
	err := s.db.CheckFiles(ctx)
	s.schema.Observe(err)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var unprepared error
	if !s.schema.Prepared() && s.breaker.AllowTrial() == nil {
		unprepared = s.schema.Start().Writable(ctx)
	}
	s.rollups.Resume()
	err = read()
	if err != nil && unprepared != nil && migrationFailed(unprepared) {
		err = fmt.Errorf("%w; %w", err, unprepared)
	}
	return err
}
