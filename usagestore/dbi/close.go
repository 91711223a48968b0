package dbi

import (
	"context"
	"errors"
	"fmt"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/writer"
)

// Disconnect flushes and drops the connections. The next use makes new ones.
func (s *Store) Disconnect(ctx context.Context) error {
	_, err := s.Flush(ctx)
	if s.life.Err() != nil {
		return err
	}
	err = errors.Join(err, s.replayer.Release(ctx))
	s.db.Disconnect()
	s.reader.pool.Disconnect()
	return err
}

// Close implements [usagestore.UsageStore]. It fails if a queued event was lost, if
// [Config.OnLost] has yet to get one, or if ctx ends first; the closing then goes on. What
// is in the spool stays there, for the next store.
func (s *Store) Close(ctx context.Context) error {
	s.closing.Do(func() { go s.shutDown(s.writer.Close()) })
	if err := await.Closed(ctx, s.closed); err != nil {
		return fmt.Errorf("usage store still closing: %w", err)
	}
	return errors.Join(s.closeErr, s.losses.Drain(ctx))
}

// shutDown ends the parts, each after those that use it.
func (s *Store) shutDown(last writer.Flush) {
	defer close(s.closed)
	s.replayer.Stop()
	_, flushErr := last.Wait(context.Background())
	if s.breaker.Allow() != nil {
		s.end(ErrClosed) // a ReplaySpool that hangs must not hold up the replayer's Close
	}
	replayErr := s.replayer.Close()
	s.end(ErrClosed)

	var heldErr error
	if held := s.backlog.Close(); len(held) > 0 {
		heldErr = writer.LossError(len(held), held[0].Err)
		s.lostAtClose.Store(int64(len(held)))
		s.losses.Report(held)
	}
	s.schema.Close()
	s.closeErr = errors.Join(flushErr, heldErr, replayErr, s.reader.Close(), s.db.Close())
}
