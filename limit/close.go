package limit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/internal/await"
)

// Close refuses further requests, flushes the usage store, and gives the leases back. Call it after
// the meter's Shutdown, and before the store's Close. It can be repeated.
//
// It fails if a lease must stay: because the ledger is unreachable, a request is still under way
// after a few seconds, or an event is not committed. That lease expires as a killed process's does.
// If ctx ends first, the closing goes on.
func (l *Limiter) Close(ctx context.Context) error {
	l.closing.Do(func() {
		l.book.shut()
		go l.shutDown()
	})
	if err := await.Closed(ctx, l.closed); err != nil {
		return fmt.Errorf("limit: still closing: %w", err)
	}
	return l.closeErr
}

func (l *Limiter) shutDown() {
	defer close(l.closed)
	l.starting.Do(func() {}) // if it has not started, it never will
	if err := l.giveBack(); err != nil {
		l.closeErr = fmt.Errorf("limit: leases are left to expire: %w", err)
	}
	l.end(ErrClosed)
	l.workers.Wait()
}

// giveBack goes on for as long as leases are going back, and waits a few seconds for the rest.
func (l *Limiter) giveBack() error {
	deadline := time.Now().Add(patience)
	for l.book.owes() {
		before := l.Stats()
		l.ledger.Flush(l.life)
		if err := l.sync(l.life); err != nil {
			return err
		}
		switch {
		case !l.book.owes():
		case l.Stats().Leases < before.Leases:
			deadline = time.Now().Add(patience)
		case time.Now().Before(deadline):
			await.Sleep(l.life, pollInterval)
		case before.Holds > 0:
			return fmt.Errorf("%d requests are under way", before.Holds)
		default:
			return errors.New("usage events are not committed yet")
		}
	}
	return nil
}
