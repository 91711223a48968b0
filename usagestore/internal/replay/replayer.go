// Package replay moves the backlog into the table, and finds the database again after an
// outage.
package replay

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/backlog"
	"github.com/tollgate/tollgate/usagestore/internal/breaker"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

const maxBatch = 500

// Committer is the part of a commit.Committer that a replay uses.
type Committer interface {
	Replay(ctx context.Context, records []*record.Record, rule record.Rule) int
	Ping(ctx context.Context, attempt breaker.Attempt) error
}

// Config configures a [Replayer].
type Config struct {
	Committer Committer
	Breaker   *breaker.Breaker
	Sources   []backlog.Source
	// Held is the one among Sources that is lost with the process.
	Held *backlog.Memory
	// Lost takes the records that the database refuses.
	Lost   func([]*record.Record)
	Logger *slog.Logger
}

// Replayer is safe for concurrent use. Its goroutine starts when it is first woken.
type Replayer struct {
	config Config

	turn  chan struct{} // held by whoever uses the sources, or the next three fields
	limit int           // less than maxBatch while a full batch takes too long
	// refusedAtStop counts the events that were refused after Stop, for Close to report.
	refusedAtStop int
	lastRefusal   error

	replayed, lost, unreadable atomic.Int64
	stuck                      atomic.Pointer[error] // why the last batch has left entries behind

	start    sync.Once
	wake     chan struct{}
	done     chan struct{}   // closed when the goroutine has ended, or will never start
	stopping context.Context // ends when no further batch should begin
	stop     context.CancelFunc
	life     context.Context // ends when a running batch should be cut off
	abort    context.CancelFunc
}

// New returns a replayer that has not started.
func New(config Config) *Replayer {
	r := &Replayer{config: config, turn: make(chan struct{}, 1), limit: maxBatch, wake: make(chan struct{}, 1), done: make(chan struct{})}
	r.stopping, r.stop = context.WithCancel(context.Background())
	r.life, r.abort = context.WithCancel(context.Background())
	return r
}

// Result is the outcome of one batch.
type Result struct {
	// Added counts new rows, and Consumed the entries that are done with.
	Added, Consumed int
	// Remaining means that there is more, beside what other processes hold.
	Remaining bool
}

// Batch replays one batch, unless the backoff is running. After an error, nothing is lost.
func (r *Replayer) Batch(ctx context.Context) (Result, error) {
	return r.batch(ctx, r.config.Breaker.AllowTrial)
}

// batch replays one batch, if there is one and allow returns nil.
func (r *Replayer) batch(ctx context.Context, allow func() error) (result Result, err error) {
	err = r.withTurn(ctx, func() error {
		if r.stopping.Err() != nil {
			return usagestore.ErrClosed
		}
		result, err = r.replayFirst(ctx, allow)
		if err != nil {
			result.Remaining = true
			err = errors.Join(err, r.releaseSources())
		}
		if ctx.Err() == nil {
			r.noteStuck(err)
		}
		return err
	})
	return result, err
}

func (r *Replayer) withTurn(ctx context.Context, fn func() error) error {
	return await.InTurn(ctx, r.turn, fn)
}

// replayFirst replays a batch of the first source that has any.
func (r *Replayer) replayFirst(ctx context.Context, allow func() error) (result Result, err error) {
	source, err := r.firstWithEntries()
	if source == nil {
		return result, err
	}
	if err := allow(); err != nil {
		return result, err
	}
	result, err = r.replayFrom(ctx, source)
	if err != nil {
		return result, err
	}
	source, err = r.firstWithEntries()
	result.Remaining = source != nil
	return result, err
}

func (r *Replayer) firstWithEntries() (backlog.Source, error) {
	for _, source := range r.config.Sources {
		more, err := source.More()
		if err != nil {
			return nil, err
		}
		if more {
			return source, nil
		}
	}
	return nil, nil
}

func (r *Replayer) replayFrom(ctx context.Context, source backlog.Source) (result Result, err error) {
	batch, err := source.Next(r.limit)
	if err != nil || batch.Entries == 0 {
		return result, err
	}
	result.Added = r.config.Committer.Replay(ctx, batch.Records, batch.Rule)
	r.replayed.Add(int64(result.Added))

	var refused []*record.Record
	for _, rec := range batch.Records {
		switch {
		case rec.Err == nil:
		case errors.Is(rec.Err, usagestore.ErrRefused):
			refused = append(refused, rec)
		case ctx.Err() != nil:
			return result, context.Cause(ctx)
		default:
			if failure := database.Describe(rec.Err); failure.TimedOut && failure.Class != database.ConnectFailed {
				r.limit = max(batch.Entries/4, 1)
			}
			return result, rec.Err
		}
	}
	r.limit = min(r.limit*5/4+1, maxBatch)

	record.SetState(refused, record.Lost)
	r.lost.Add(int64(len(refused)))
	if len(refused) > 0 && r.stopping.Err() != nil {
		r.refusedAtStop += len(refused)
		r.lastRefusal = refused[len(refused)-1].Err
	}
	r.unreadable.Add(int64(batch.Unreadable))
	result.Consumed = batch.Entries
	err = source.Consume()
	r.config.Lost(refused)
	return result, err
}

// noteStuck remembers why entries stay behind, and logs that once unless it is an outage,
// which the breaker logs.
func (r *Replayer) noteStuck(err error) {
	if err != nil && r.stuck.Load() == nil && r.config.Breaker.State().Cause == nil {
		r.config.Logger.Error("usage spool: the replay has stopped, and its events are kept", "error", err)
	}
	for _, source := range r.config.Sources {
		if err == nil {
			err = source.Skipped()
		}
	}
	if err == nil {
		r.stuck.Store(nil)
	} else {
		r.stuck.Store(&err)
	}
}

// Release leaves half-replayed files to other processes.
func (r *Replayer) Release(ctx context.Context) error { return r.withTurn(ctx, r.releaseSources) }

func (r *Replayer) releaseSources() (err error) {
	for _, source := range r.config.Sources {
		err = errors.Join(err, source.Release())
	}
	return err
}

// Stats is a snapshot of a replayer's counters.
type Stats struct {
	Replayed, Lost, Unreadable int64
	// Stuck is why the replay has left entries behind, or nil.
	Stuck error
}

// Stats returns the counters.
func (r *Replayer) Stats() Stats {
	stats := Stats{Replayed: r.replayed.Load(), Lost: r.lost.Load(), Unreadable: r.unreadable.Load()}
	if err := r.stuck.Load(); err != nil {
		stats.Stuck = *err
	}
	return stats
}
