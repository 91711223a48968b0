package dbi

import (
	"context"
	"sync"
	"time"
)

// scanInterval keeps a busy store from listing the spool after every commit.
const scanInterval = 250 * time.Millisecond

// recovery is the goroutine that replays the spool and, in an outage, tries the
// database each time the backoff ends. It starts when it is first needed.
type recovery struct {
	start sync.Once
	wake  chan struct{}

	stopping context.Context // ends when Close begins
	stop     context.CancelFunc
}

func newRecovery() *recovery {
	r := &recovery{wake: make(chan struct{}, 1)}
	r.stopping, r.stop = context.WithCancel(context.Background())
	return r
}

func (s *Store) wakeRecovery() {
	r := s.recovery
	r.start.Do(func() { s.workers.start(s.recoverInBackground) })
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// wakeReplay has the spool, if there is one, replayed soon.
func (s *Store) wakeReplay() {
	if s.spool != nil {
		s.wakeRecovery()
	}
}

func (s *Store) recoverInBackground() {
	r := s.recovery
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
		switch {
		case r.stopping.Err() != nil:
			return
		case s.outage.down() != nil: // and if the replay had nothing to try, a ping must do
			_ = s.use(s.life, probing, s.ping)
			s.wakeRecovery()
			continue
		case err != nil && !stuck:
			s.config.Logger.Error("usage spool: the replay has stopped, and the spool is kept", "error", err)
		}
		stuck = err != nil
		sleep(r.stopping, scanInterval)
	}
}

func (s *Store) replayAll() error {
	for s.spool != nil {
		if result, _, err := s.replayOnce(s.life); err != nil || !result.Remaining {
			return err
		}
	}
	return nil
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
