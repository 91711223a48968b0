package pg

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/tokenstore"
)

// session is the life of one pair of connections. Once it serves, each belongs to
// one goroutine.
type session struct {
	*Store
	notified bool // notifications arrive, so rows may be cached

	listener    *pgconn.PgConn
	lastBeat    time.Time // when the last answered heartbeat was sent
	testChannel string
	tested      bool // the test notification reached the listener

	reader   *pgconn.PgConn
	strayed  bool // the test notification reached the reader instead
	prepared bool
	failing  bool // the last query failed
}

// serve returns the cause of the session's end, after it has told the cache.
func (c *session) serve(ctx context.Context) error {
	defer c.hangUp()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	c.lease.extend(c.lastBeat.Add(c.config.MaxSilence))
	c.reportUp(c.notified)

	// The listener alone touches the lease and calls the cache, so that neither can
	// happen out of order.
	var reading sync.WaitGroup
	var unanswered *batch
	reading.Go(func() {
		var err error
		unanswered, err = c.answerLookups(ctx)
		end(err)
	})
	unreleased, err := c.listen(ctx)
	end(err)

	c.lease.end()
	c.refuse()
	c.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonDisconnect})

	// Whoever hears of the loss from an error finds the store unavailable already.
	reading.Wait()
	if unanswered != nil {
		unanswered.finish(tokenstore.ErrUnavailable)
	}
	if unreleased != nil {
		unreleased.finish(tokenstore.ErrUnavailable)
	}
	return context.Cause(ctx)
}

func (c *session) hangUp() {
	var wg sync.WaitGroup
	for _, conn := range []*pgconn.PgConn{c.listener, c.reader} {
		if conn != nil {
			wg.Go(func() { pgconnect.HangUp(conn) })
		}
	}
	wg.Wait()
}

// beatInterval leaves a heartbeat five sixths of MaxSilence to be answered in.
func (c *session) beatInterval() time.Duration { return c.config.MaxSilence / 6 }

// listen alternates between a heartbeat and a pause in which it waits for
// notifications. It returns the polls that its last heartbeat failed to release.
func (c *session) listen(ctx context.Context) (*outcome, error) {
	for ctx.Err() == nil {
		pause, hurry := context.WithTimeout(ctx, c.beatInterval())
		polls := c.polls.take(hurry)
		if err := c.heartbeat(ctx); err != nil {
			hurry()
			return polls, err
		}
		polls.finish(nil)

		var err error
		for err == nil {
			err = c.listener.WaitForNotification(pause)
		}
		lost := pause.Err() == nil
		hurry()
		if lost {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// heartbeat renews the lease. The server sends the notifications that it has for
// us before it answers.
func (c *session) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithDeadline(ctx, c.lastBeat.Add(c.config.MaxSilence))
	defer cancel()
	sent := time.Now()
	if err := c.listener.Ping(ctx); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("no heartbeat was answered for %v", c.config.MaxSilence)
		}
		return err
	}
	c.lastBeat = sent
	c.lease.extend(sent.Add(c.config.MaxSilence))
	return nil
}

func (c *session) onNotification(_ *pgconn.PgConn, n *pgconn.Notification) {
	if n.Channel == c.testChannel {
		c.tested = true
	}
	if n.Channel != c.config.Listen {
		return
	}
	inv := tokenstore.Invalidation{Reason: tokenstore.ReasonNotify}
	if digits, ok := strings.CutPrefix(n.Payload, "sha256:"); ok {
		inv.Hash, _ = tokenstore.ParseHash(digits) // if malformed, zero: every token
	}
	c.counts.notifications.Add(1)
	c.lookups.detach() // first, for a lookup that starts once the cache has heard
	c.Invalidate(inv)
}
