package replay_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/backlog"
	"github.com/tollgate/tollgate/usagestore/internal/breaker"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/replay"
)

// server is a database that can be down, with the replayer that depends on it.
type server struct {
	*replay.Replayer
	breaker  *breaker.Breaker
	held     *backlog.Memory
	down     atomic.Bool
	refusing atomic.Bool
	attempts atomic.Int64
}

func newServerThatIsDown() *server {
	s := &server{held: backlog.NewMemory(10)}
	s.breaker = breaker.New(func(_, _ breaker.State) { s.Wake() })
	s.Replayer = replay.New(replay.Config{
		Committer: s, Breaker: s.breaker, Sources: s.held.Sources(), Held: s.held,
		Lost: func([]*record.Record) {}, Logger: slog.New(slog.DiscardHandler),
	})
	s.down.Store(true)
	_ = s.attempt(breaker.Write)
	return s
}

func (s *server) attempt(kind breaker.Attempt) error {
	s.attempts.Add(1)
	if s.down.Load() {
		return s.breaker.Fail(kind, database.Error{Class: database.ConnectFailed, Text: "down"})
	}
	s.breaker.Succeed(kind)
	return nil
}

func (s *server) Ping(_ context.Context, kind breaker.Attempt) error {
	if err := s.breaker.AllowTrial(); err != nil {
		return err
	}
	return s.attempt(kind)
}

func (s *server) Replay(_ context.Context, records []*record.Record, _ record.Rule) int {
	err := s.attempt(breaker.Write)
	if err == nil && s.refusing.Load() {
		err = usagestore.ErrRefused
	}
	for _, r := range records {
		r.Err = err
	}
	if err != nil {
		return 0
	}
	return len(records)
}

func (s *server) hold() {
	r := record.New(&usagestore.Event{})
	r.Tracked, r.Err = true, usagestore.ErrUnavailable
	s.held.Settle([]*record.Record{r}, nil)
}

func TestWithNothingToReplayAProbeFindsTheDatabaseAfterTheBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServerThatIsDown()
		time.Sleep(100 * time.Second)
		assert.EqualValues(t, 7, s.attempts.Load(), "after 0, 1, 3, 7, 15, 31 and 63 seconds")
		s.down.Store(false)
		time.Sleep(time.Minute)
		assert.Nil(t, s.breaker.State().Cause)
		require.NoError(t, s.Close())
	})
}

func TestHeldEventsDoNotWaitOutALongBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServerThatIsDown()
		time.Sleep(10 * time.Minute)
		s.hold()
		time.Sleep(10 * time.Minute)
		require.ErrorIs(t, s.Stats().Stuck, usagestore.ErrUnavailable)

		s.down.Store(false)
		time.Sleep(2 * time.Second)
		assert.Equal(t, replay.Stats{Replayed: 1}, s.Stats())
		require.NoError(t, s.Close())
	})
}

func TestCloseMakesALastAttemptForHeldEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServerThatIsDown()
		s.hold()
		s.down.Store(false)
		require.NoError(t, s.Close())
		assert.Zero(t, s.held.Len())
	})
}

func TestCloseFailsIfItsLastAttemptIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServerThatIsDown()
		synctest.Wait()
		s.hold()
		s.refusing.Store(true)
		s.down.Store(false)
		err := s.Close()
		require.ErrorIs(t, err, usagestore.ErrRefused)
		require.ErrorContains(t, err, "1 usage events lost")
	})
}
