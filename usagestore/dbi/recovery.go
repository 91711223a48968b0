package dbi

import (
	"context"
	"time"
)

// scanInterval keeps a busy store from listing the spool after every commit.
const scanInterval = 250 * time.Millisecond

// wakeReplayer has the spool replayed soon or, in an outage, when the backoff ends.
func (s *Store) wakeReplayer() {
	if r := s.replayer; r != nil {
		r.start.Do(func() { s.workers.start(s.replayInBackground) })
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

// replayInBackground empties the spool whenever it is woken. In an outage it is
// also the one that tries the database, so that no caller has to wait for that.
func (s *Store) replayInBackground() {
	r := s.replayer
	stuck := false // on an error that is not an outage
	for {
		select {
		case <-r.wake:
		case <-r.stopping.Done():
			return
		}
		_, _, backoff := s.outage.state()
		if !sleep(r.stopping, backoff) {
			return
		}

		err := s.replayAll()
		if r.stopping.Err() != nil {
			return
		}
		down := s.outage.check(true) != nil
		switch {
		case down:
			s.probe()
			continue
		case err != nil && !stuck:
			s.config.Logger.Error("usage spool: the replay has stopped, and the spool is kept", "error", err)
		}
		stuck = err != nil
		sleep(r.stopping, scanInterval)
	}
}

func (s *Store) replayAll() error {
	for {
		result, _, err := s.replayOnce(s.life)
		if err != nil || !result.Remaining {
			return err
		}
	}
}

// probe ends an outage that no replay can end, because there is nothing to replay.
func (s *Store) probe() {
	defer s.wakeReplayer() // to come back after the backoff, whoever started it
	if s.outage.check(false) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.life, s.config.WriteTimeout)
	defer cancel()
	f := s.ensureSchema(ctx)
	if f == nil {
		f = s.retry(ctx, func() *failure { return s.classify(s.db.ping(ctx)) })
	}
	_ = s.observe(s.life, f, true) // a server that is still read-only fails the next write
}

// sleep reports whether it slept to the end.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
