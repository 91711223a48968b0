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
	reader *reader

	listener *pgconn.PgConn
	lastBeat time.Time // when the last answered heartbeat was sent
	probe    deliveryProbe
}

// serve returns once a connection is lost or ctx ends, and the cache has been told.
func (c *session) serve(ctx context.Context) {
	defer c.hangUp()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	c.markUp(c.reader.whyUncached(), c.lastBeat.Add(c.config.MaxSilence))

	// The listener alone touches the lease and calls the cache, so that neither can
	// happen out of order.
	var reading sync.WaitGroup
	var pendingLookups *batch
	reading.Go(func() {
		var err error
		pendingLookups, err = c.reader.serve(ctx)
		end(err)
	})
	pendingPolls, err := c.listen(ctx)
	end(err)

	c.markDown(context.Cause(ctx))
	c.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonDisconnect})

	// These callers are failed last, so that they find the store unavailable already.
	reading.Wait()
	if pendingLookups != nil {
		pendingLookups.finish(tokenstore.ErrUnavailable)
	}
	if pendingPolls != nil {
		pendingPolls.finish(tokenstore.ErrUnavailable)
	}
}

func (c *session) hangUp() {
	var wg sync.WaitGroup
	for _, conn := range []*pgconn.PgConn{c.listener, c.reader.conn.PgConn} {
		if conn != nil {
			wg.Go(func() { pgconnect.HangUp(conn) })
		}
	}
	wg.Wait()
}

// listen alternates between a heartbeat and a pause in which it waits for
// notifications. It returns the polls that waited for the heartbeat that failed.
func (c *session) listen(ctx context.Context) (*outcome, error) {
	for ctx.Err() == nil {
		pause, wake := context.WithTimeout(ctx, c.config.heartbeatInterval())
		polls := c.polls.take(wake)
		if err := c.heartbeat(ctx); err != nil {
			wake()
			return polls, err
		}
		polls.finish(nil)

		var err error
		for err == nil {
			err = c.listener.WaitForNotification(pause)
		}
		lost := pause.Err() == nil
		wake()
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
			return silenceError(c.config)
		}
		return err
	}
	c.lastBeat = sent
	c.lease.extend(sent.Add(c.config.MaxSilence))
	return nil
}

func silenceError(c Config) error {
	return fmt.Errorf("no heartbeat was answered for %v", c.MaxSilence)
}

// upgradePayload is what the shipped script sends when it has changed the schema.
const upgradePayload = "upgraded"

func (c *session) onNotification(_ *pgconn.PgConn, n *pgconn.Notification) {
	if n.Channel == c.probe.channel {
		c.probe.received = true
	}
	if n.Channel != c.config.Listen {
		return
	}
	inv := tokenstore.Invalidation{Reason: tokenstore.ReasonNotify}
	if digits, ok := strings.CutPrefix(n.Payload, "sha256:"); ok {
		inv.Hash, _ = tokenstore.ParseHash(digits) // if malformed, zero: every token
	}
	c.counts.notifications.Add(1)

	// The cache is told last: a lookup that starts afterwards must get a fresh row.
	if n.Payload == upgradePayload {
		c.reader.layoutStale.Store(true)
	}
	c.lookups.invalidate(inv.Hash)
	c.Invalidate(inv)
}
