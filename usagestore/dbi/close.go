package dbi

import (
	"context"
	"errors"
	"fmt"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/writer"
)

// Disconnect flushes and drops the connections. The next use makes new ones.
func (s *Store) Disconnect(ctx context.Context) error {
	_, err := s.Flush(ctx)
	if s.life.Err() != nil {
		return err
	}
	err = errors.Join(err, s.replayer.Release(ctx), s.rollups.Pause(ctx))
	s.db.Disconnect()
	s.reader.pool.Disconnect()
	if s.ledgerPool != nil {
		s.ledgerPool.Disconnect()
	}
	return err
}

// Close implements [usagestore.UsageStore]. It fails if a queued or held event was lost, if
// [Config.OnLost] has yet to get one, or if ctx ends first. The closing then goes on, and
// the events that are only in memory are logged whole, in case the process exits. What is
// in the spool stays there, for the next store.
func (s *Store) Close(ctx context.Context) error {
	s.closing.Do(func() {
		s.replayer.Stop()
		go s.shutDown(s.writer.Close())
	})
	if err := await.Closed(ctx, s.closed); err != nil {
		return errors.Join(fmt.Errorf("usage store still closing: %w", err), s.logUnwritten(), s.losses.Drain(ctx))
	}
	return errors.Join(s.closeErr, s.losses.Drain(ctx))
}

// logUnwritten logs the events that are only in memory, and fails if there are any.
func (s *Store) logUnwritten() error {
	// Events move from the queue to the backlog, so in this order none is missed.
	events := append(s.writer.InMemory(), s.held.Events()...)
	if len(events) == 0 {
		return nil
	}
	for _, event := range events {
		s.config.Logger.Error("usage event not written yet, and lost if the process exits now", "request_id", event.RequestID, "event", event)
	}
	return fmt.Errorf("%d usage events are only in memory, and have been logged", len(events))
}

// shutDown ends the parts, each after those that use it.
func (s *Store) shutDown(last writer.Flush) {
	defer close(s.closed)
	s.rollups.Close()
	_, flushErr := last.Wait(context.Background())
	if s.breaker.Allow() != nil {
		s.end(ErrClosed) // a ReplaySpool that hangs must not hold up the replayer's Close
	}
	replayErr := s.replayer.Close()
	s.end(ErrClosed)

	var heldErr error
	if held := s.backlog.Close(); len(held) > 0 {
		heldErr = record.LossError(len(held), held[0].Err)
		s.lostAtClose.Store(int64(len(held)))
		s.losses.Report(held)
	}
	s.schema.Close()
	s.closeErr = errors.Join(flushErr, heldErr, replayErr, s.reader.Close(), s.db.Close())
	if s.ledgerPool != nil {
		s.closeErr = errors.Join(s.closeErr, s.ledgerPool.Close())
	}
}
