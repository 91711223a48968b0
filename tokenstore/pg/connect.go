package pg

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tollgate/tollgate/internal/backoff"
	"github.com/tollgate/tollgate/internal/pgconnect"
)

// probeTimeout is how long a test notification may take. Giving up too early only
// costs the cache.
const probeTimeout = time.Second

// connect opens a session: both connections, the checks of notifications and of
// the relation, and LISTEN.
func (s *Store) connect(ctx context.Context, inOutage bool) (_ *session, err error) {
	c := &session{Store: s, probe: deliveryProbe{channel: "tollgate_" + rand.Text()}, reader: &reader{Store: s}}
	defer func() {
		if err != nil {
			c.hangUp()
		}
	}()

	dialListener := func(ctx context.Context) (*pgconn.PgConn, error) { return s.dial(ctx, nil, c.onNotification) }
	if inOutage {
		c.listener, err = hedge(ctx, dialListener)
	} else {
		c.listener, err = dialListener(ctx)
	}
	if err != nil {
		return nil, err
	}
	c.reader.conn.PgConn, err = s.dial(ctx, c.listener, c.probe.onSenderNotification)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, s.config.ConnectTimeout+probeTimeout)
	defer cancel()
	delivered, err := c.probe.run(ctx, c.listener, c.reader.conn.PgConn)
	if err != nil {
		return nil, fmt.Errorf("checking that notifications arrive: %w", err)
	}
	c.reader.conn.pooled = !delivered
	if err := c.reader.setUp(ctx); err != nil {
		return nil, err
	}

	// LISTEN is the first heartbeat: nothing is cached that it could have missed.
	c.lastBeat = time.Now()
	if delivered {
		err = c.listener.Exec(ctx, "LISTEN "+quote(s.config.Listen)).Close()
	}
	return c, err
}

// dial connects to the primary or, if beside is given, to the server that it has
// reached. A row read from any other server could be older than a notification.
func (s *Store) dial(ctx context.Context, beside *pgconn.PgConn, handler pgconn.NotificationHandler) (*pgconn.PgConn, error) {
	config, err := s.source.Config()
	if err != nil {
		return nil, err
	}
	if config.ValidateConnect == nil {
		// Only the primary sends notifications. A role that is read-only will do.
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	config.OnNotification = handler
	if beside != nil {
		pgconnect.SameServer(&config.Config, beside)
	}
	return pgconn.ConnectConfig(ctx, &config.Config)
}

// hedge calls dial, and calls it again about once a second for as long as no call
// has returned. A dial whose packets were lost in an outage would otherwise use up
// its whole timeout after the database is back. The first result counts.
func hedge(ctx context.Context, dial func(context.Context) (*pgconn.PgConn, error)) (*pgconn.PgConn, error) {
	const maxDials = 8 // a server that is merely slow must not be swamped
	type result struct {
		conn *pgconn.PgConn
		err  error
	}
	first := make(chan result)
	var dials sync.WaitGroup
	defer dials.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	for started := 0; ; started++ {
		if started < maxDials {
			dials.Go(func() {
				conn, err := dial(ctx)
				select {
				case first <- result{conn, err}:
				case <-ctx.Done():
					if err == nil {
						pgconnect.HangUp(conn)
					}
				}
			})
		}
		select {
		case r := <-first:
			return r.conn, r.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(backoff.Jittered(retryInterval, 0)):
		}
	}
}

// deliveryProbe finds out whether a notification reaches the listener while it is
// idle. Behind a pooler in transaction mode LISTEN succeeds, but it stays with a
// server connection that the listener no longer has.
type deliveryProbe struct {
	channel      string
	received     bool // by the listener
	misdelivered bool // to the sender, which so shares a server connection with the listener
}

func (p *deliveryProbe) onSenderNotification(_ *pgconn.PgConn, n *pgconn.Notification) {
	if n.Channel == p.channel {
		p.misdelivered = true
	}
}

func (p *deliveryProbe) run(ctx context.Context, listener, sender *pgconn.PgConn) (delivered bool, err error) {
	channel := quote(p.channel)
	if err := listener.Exec(ctx, "LISTEN "+channel).Close(); err != nil {
		return false, err
	}
	if err := sender.Exec(ctx, "NOTIFY "+channel).Close(); err != nil {
		return false, err
	}

	wait, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for !p.received && !p.misdelivered && wait.Err() == nil {
		if err := listener.WaitForNotification(wait); err != nil && wait.Err() == nil {
			return false, err
		}
	}
	delivered = p.received && !p.misdelivered
	return delivered, listener.Exec(ctx, "UNLISTEN "+channel).Close()
}
