package replay

import (
	"context"
	"errors"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/breaker"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

const (
	// scanInterval keeps a busy store from listing the spool after every commit.
	scanInterval = 250 * time.Millisecond
	// retryInterval is the wait after a failure that starts no backoff. It also cuts a
	// backoff short while events are held in memory, since a full memory refuses requests.
	retryInterval = time.Second
)

// Wake has the backlog replayed soon, or the database probed if it is down.
func (r *Replayer) Wake() {
	r.start.Do(func() { go r.run() })
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Replayer) run() {
	defer close(r.done)
	for {
		select {
		case <-r.wake:
		case <-r.stopping.Done():
			return
		}
		if !r.awaitBackoff() {
			return
		}

		pause := scanInterval
		err := r.replayAll()
		switch {
		case r.stopping.Err() != nil:
			return
		case r.config.Breaker.Allow() != nil:
			// With an empty backlog the replay has not tried the database, so a ping does.
			// After a replay that failed, the backoff is running and Ping returns at once.
			_ = r.config.Committer.Ping(r.life, breaker.Probe)
			r.Wake()
			continue
		case err != nil:
			pause = retryInterval
			r.Wake()
		case r.tableIsUnusable():
			// Writes are let through, but there may be none to notice the end of the outage.
			_ = r.config.Committer.Ping(r.life, breaker.Probe)
			pause = retryInterval
			r.Wake()
		}
		await.Sleep(r.stopping, pause)
	}
}

func (r *Replayer) tableIsUnusable() bool {
	cause := r.config.Breaker.State().Cause
	return cause != nil && cause.Class == database.TableUnusable
}

// awaitBackoff returns when the next attempt is due, or false if the replayer is stopping.
func (r *Replayer) awaitBackoff() bool {
	for r.config.Breaker.Backoff() > 0 {
		if !await.Sleep(r.stopping, min(r.config.Breaker.Backoff(), retryInterval)) {
			return false
		}
		if r.config.Held.Len() > 0 {
			break
		}
	}
	return true
}

func (r *Replayer) replayAll() error {
	for {
		result, err := r.batch(r.life, func() error { return nil })
		if err != nil || !result.Remaining {
			return err
		}
	}
}

// Stop lets no further batch begin.
func (r *Replayer) Stop() { r.stop() }

// Close ends the goroutine, and makes a last attempt to write the events that are held in
// memory. What is on disk stays there. It fails if the database has refused an event since
// Stop.
func (r *Replayer) Close() error {
	r.stop()
	// A batch that is getting somewhere may finish: one that is cut off repeats the lines
	// that have no request id.
	if r.config.Breaker.Allow() != nil {
		r.abort()
	}
	defer func() {
		r.abort()
		r.start.Do(func() { close(r.done) })
		<-r.done
	}()

	ctx := context.Background()
	return r.withTurn(ctx, func() error {
		for r.config.Held.Len() > 0 {
			if _, err := r.replayFrom(ctx, r.config.Held); err != nil {
				break // the caller finds them still held, with this error
			}
		}
		return errors.Join(record.LossError(r.refusedAtStop, r.lastRefusal), r.releaseSources())
	})
}
