package jsonlog

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"iter"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/report"
	"github.com/tollgate/tollgate/usagestore/jsonlog/internal/extsort"
)

var _ usagestore.Reader = (*Store)(nil)

// Report implements [usagestore.Reader]. Its Backend is "jsonlog". The ID of a recent event is
// the number of its line, or zero in a directory.
func (s *Store) Report(ctx context.Context, filter usagestore.Filter) (usagestore.Report, error) {
	result, err := report.Of(s.records(ctx), filter)
	if err == nil {
		result.Backend = backend
	}
	return result, err
}

// Summarize implements [usagestore.Reader].
func (s *Store) Summarize(ctx context.Context, query usagestore.Query) ([]usagestore.Group, error) {
	return report.Summarize(s.records(ctx), query)
}

func (s *Store) records(ctx context.Context) report.Records {
	return func(yield func(*record.Record, error) bool) {
		err := s.read(ctx, func(ctx context.Context, log source) error {
			for e, err := range s.scan(ctx, log) {
				if err != nil || !yield(e.record, nil) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// Events implements [usagestore.Reader]. It reads the whole log before it yields anything, sorts
// the places of the selected events, and then reads those again. It holds up no write.
func (s *Store) Events(ctx context.Context, filter usagestore.Filter) iter.Seq2[usagestore.Event, error] {
	return report.Events(filter, func(filter usagestore.Filter, yield func(usagestore.Event) bool) error {
		return s.read(ctx, func(ctx context.Context, log source) error {
			for e, err := range runTasks(ctx, tasksFor(s.placesInOrder(ctx, log, filter), log.again)) {
				if err = cmp.Or(err, e.unreadable, context.Cause(s.life), context.Cause(ctx)); err != nil || !yield(e.record.Event) {
					return err
				}
			}
			return nil
		})
	})
}

// placesInOrder yields the places of the events that a clean filter selects.
func (s *Store) placesInOrder(ctx context.Context, log source, filter usagestore.Filter) iter.Seq2[string, error] {
	// A key is a time and a place, and sorts as text.
	const timeBytes = 8
	keys := func(yield func(string, error) bool) {
		for e, err := range s.scan(ctx, log) {
			if err != nil {
				yield("", err)
				return
			}
			if !report.Selects(&filter, &e.record.Event) {
				continue
			}
			var at [timeBytes]byte
			binary.BigEndian.PutUint64(at[:], uint64(e.record.Event.CreatedAt.UnixMicro())^1<<63) // the flipped sign bit keeps the order
			if !yield(string(at[:])+e.place, nil) {
				return
			}
		}
	}
	options := extsort.Options{Descending: filter.NewestFirst}
	if filter.Limit > 0 {
		options.Limit = max(filter.Offset+filter.Limit, 0) // an overflow is no limit
	}
	return func(yield func(string, error) bool) {
		for key, err := range extsort.Sort(keys, options) {
			if !yield(key[min(timeBytes, len(key)):], err) {
				return
			}
		}
	}
}

// read gives the log to use, unless there is none yet.
func (s *Store) read(ctx context.Context, use func(context.Context, source) error) error {
	ctx, cancel := await.Within(ctx, s.life)
	defer cancel()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	log, err := s.open(ctx)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.lastRead.Store(&tally{})
		return nil
	case err == nil:
		defer log.close()
		err = use(ctx, log)
	}
	if stopped := cmp.Or(context.Cause(s.life), context.Cause(ctx)); err != nil && stopped != nil {
		return stopped
	}
	return describe(err)
}

func (s *Store) open(ctx context.Context) (source, error) {
	if s.config.mode() == Dir {
		return openDirSource(s.config)
	}
	return openFileSource(ctx, s.config)
}

// scan yields the events of the log in the order of writing. It warns of what is unreadable,
// unless the last read has found as much.
func (s *Store) scan(ctx context.Context, log source) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		var count tally
		var first error
		for e, err := range runTasks(ctx, log.all(ctx)) {
			if e.unreadable != nil {
				count.unreadable++
				first = cmp.Or(first, e.unreadable)
				continue
			}
			if count.readable++; !yield(e, err) || err != nil {
				return
			}
		}
		if last := s.lastRead.Swap(&count); first != nil && last.unreadable != count.unreadable {
			s.config.Logger.Warn("usage log: skipped what is no event", "path", s.config.Path, "count", count.unreadable, "first", first)
		}
	}
}
