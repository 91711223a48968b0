package dbi

import (
	"context"
	"errors"
	"fmt"

	"github.com/tollgate/tollgate/usagestore"
)

// Flush implements [usagestore.UsageStore]. If ctx ends first, the writing goes on.
// It does not wait for the spool to be replayed.
func (s *Store) Flush(ctx context.Context) (usagestore.FlushResult, error) {
	var sum usagestore.FlushResult
	batches := s.queue.flush(false)
	for i, b := range batches {
		if err := wait(ctx, b.settled); err != nil {
			return sum, errors.Join(err, lossOf(batches[:i]))
		}
		s.awaitReports(ctx, b.reported)
		sum.Written += b.result.Written
		sum.Spooled += b.result.Spooled
		sum.Lost += b.result.Lost
	}
	return sum, lossOf(batches)
}

// lossOf returns an error if settled batches have lost any event.
func lossOf(batches []*batch) error {
	var lost int
	var cause error
	for _, b := range batches {
		if b.result.Lost > 0 {
			lost, cause = lost+b.result.Lost, b.lastLoss
		}
	}
	if lost == 0 {
		return nil
	}
	return fmt.Errorf("%d usage events lost: %w", lost, cause)
}

// Disconnect flushes and drops the connections. The next use makes new ones.
func (s *Store) Disconnect(ctx context.Context) error {
	_, err := s.Flush(ctx)
	if s.life.Err() != nil {
		return err
	}
	err = errors.Join(err, s.releaseSpool(ctx))
	s.db.disconnect()
	return err
}

// Close implements [usagestore.UsageStore]. It fails if a queued event was lost, or
// if ctx ends first; the closing then goes on. What is in the spool stays there,
// for the next store.
func (s *Store) Close(ctx context.Context) error {
	s.closing.Do(func() { go s.shutDown(s.queue.flush(true)) })
	if err := wait(ctx, s.closed); err != nil {
		return fmt.Errorf("usage store still closing: %w", err)
	}
	s.awaitReports(ctx, s.losses.idle())
	return s.closeErr
}

func (s *Store) shutDown(batches []*batch) {
	defer close(s.closed)
	s.recovery.stop()
	for _, b := range batches {
		<-b.settled
	}
	// A replay that is getting somewhere may finish its batch: one that is cut off
	// repeats the lines that have no request id.
	if s.outage.down() != nil {
		s.end()
	}
	released := s.releaseSpool(context.Background())
	s.end()
	<-s.workers.close()
	s.closeErr = errors.Join(lossOf(batches), released, s.db.close())
}
