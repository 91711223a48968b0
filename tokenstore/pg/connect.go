package pg

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tollgate/tollgate/internal/pgconnect"
)

// deliveryWait is how long a test notification may take. Giving up too early only
// costs the cache.
const deliveryWait = time.Second

// connect opens a session: both connections, the delivery check, and LISTEN.
func (s *Store) connect(ctx context.Context) (_ *session, err error) {
	c := &session{Store: s, testChannel: "tollgate_" + rand.Text()}
	defer func() {
		if err != nil {
			c.hangUp()
		}
	}()

	if c.listener, err = s.dial(ctx, nil, c.onNotification); err != nil {
		return nil, err
	}
	strayed := func(_ *pgconn.PgConn, n *pgconn.Notification) { c.strayed = c.strayed || n.Channel == c.testChannel }
	if c.reader, err = s.dial(ctx, c.listener, strayed); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, s.config.ConnectTimeout+deliveryWait)
	defer cancel()
	if err := c.checkDelivery(ctx); err != nil {
		return nil, fmt.Errorf("checking that notifications arrive: %w", err)
	}
	if c.notified {
		if err := c.reader.Exec(ctx, planSettings).Close(); err != nil {
			return nil, err
		}
	}

	// LISTEN is the first heartbeat: nothing is cached that it could have missed.
	c.lastBeat = time.Now()
	if c.notified {
		err = c.listener.Exec(ctx, "LISTEN "+quote(s.config.Listen)).Close()
	}
	return c, err
}

// dial connects to the primary or, if beside is given, to the server that it has
// reached. A row read from any other server could be older than a notification.
func (s *Store) dial(ctx context.Context, beside *pgconn.PgConn, notified pgconn.NotificationHandler) (*pgconn.PgConn, error) {
	config, err := s.source.Config()
	if err != nil {
		return nil, err
	}
	if config.ValidateConnect == nil {
		// Only the primary sends notifications. A role that is read-only will do.
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	config.OnNotification = notified
	if beside != nil {
		pgconnect.SameServer(&config.Config, beside)
	}
	return pgconn.ConnectConfig(ctx, &config.Config)
}

// checkDelivery sets c.notified if a notification reaches the listener while it is
// idle. Behind a pooler in transaction mode LISTEN succeeds, but it stays with a
// server connection that the listener no longer has.
func (c *session) checkDelivery(ctx context.Context) error {
	channel := quote(c.testChannel)
	if err := c.listener.Exec(ctx, "LISTEN "+channel).Close(); err != nil {
		return err
	}
	if err := c.reader.Exec(ctx, "NOTIFY "+channel).Close(); err != nil {
		return err
	}

	wait, cancel := context.WithTimeout(ctx, deliveryWait)
	defer cancel()
	for !c.tested && !c.strayed && wait.Err() == nil {
		if err := c.listener.WaitForNotification(wait); err != nil && wait.Err() == nil {
			return err
		}
	}
	c.notified = c.tested && !c.strayed
	return c.listener.Exec(ctx, "UNLISTEN "+channel).Close()
}
