package rollup

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

const (
	// While there are changes, folds are busyInterval apart. Then the wait doubles, up to
	// idleInterval, until this process writes. Sums are right meanwhile, and only a little slower.
	busyInterval = time.Second
	idleInterval = 30 * time.Second
)

// background is the goroutine of a [Keeper].
type background struct {
	start  sync.Once
	wake   chan struct{}
	paused atomic.Bool
	round  atomic.Pointer[round] // the latest
	done   chan struct{}         // closed when the goroutine has ended, or will never start
	life   context.Context
	end    context.CancelFunc

	// These are the goroutine's own.
	timeout time.Duration // of a fold; it grows for a quarter hour with very many events
	warned  string        // the last trouble that was logged
}

// round is the background's work from one wait to the next.
type round struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (b *background) init() {
	b.wake, b.done, b.timeout = make(chan struct{}, 1), make(chan struct{}), 2*time.Minute
	b.life, b.end = context.WithCancel(context.Background())
}

// Resume starts the background, or ends its pause.
func (k *Keeper) Resume() {
	k.start.Do(func() { go k.run() })
	k.paused.Store(false)
}

// Wake is Resume, and has a fold follow soon, because this process has written.
func (k *Keeper) Wake() {
	k.Resume()
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Pause ends the background's work, and leaves the database alone until it is resumed.
func (k *Keeper) Pause(ctx context.Context) error {
	k.paused.Store(true)
	current := k.round.Load() // one that begins later sees paused
	if current == nil {
		return nil
	}
	current.cancel()
	return await.Closed(ctx, current.done)
}

// Close ends the goroutine, and waits for it. A fold that it cuts off is rolled back.
func (k *Keeper) Close() {
	k.end()
	k.start.Do(func() { close(k.done) })
	<-k.done
}

func (k *Keeper) run() {
	defer close(k.done)
	for wait := busyInterval; ; {
		select {
		case <-k.wake:
		case <-time.After(wait - busyInterval):
		case <-k.life.Done():
			return
		}
		if !await.Sleep(k.life, busyInterval) {
			return
		}

		worked, err := k.foldWhileBehind()
		if worked {
			wait = busyInterval
		} else {
			wait = min(2*wait, idleInterval)
		}
		if err != nil { // this process's writes are no reason to try again sooner
			await.Sleep(k.life, wait-busyInterval)
		}
	}
}

// foldWhileBehind reports whether anybody had work.
func (k *Keeper) foldWhileBehind() (worked bool, err error) {
	ctx, cancel := context.WithCancel(k.life)
	current := &round{cancel, make(chan struct{})}
	k.round.Store(current)
	defer close(current.done)
	defer cancel()

	for !k.paused.Load() && k.config.Ready() {
		f, err := k.stepInTime(ctx)
		if err != nil {
			return false, k.report(err)
		}
		switch f.outcome {
		case locked:
			return true, nil
		case notSetUp:
			return false, k.mend(ctx, f.before.Setup)
		case overtaken:
			if f.more {
				return false, errOvertaken
			}
			return true, nil
		case again:
			continue
		case idle, committed:
		}
		if !worked { // once in a round: a new partition may lack its triggers
			k.tryInstall(ctx, f.before.Setup)
		}
		k.warned, worked = "", worked || f.outcome == committed
		if !f.more {
			break
		}
	}
	return worked, nil
}

func (k *Keeper) stepInTime(ctx context.Context) (*fold, error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	f, err := k.step(ctx)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		k.timeout = min(2*k.timeout, time.Hour)
	}
	return f, err
}

// report logs a failure that will not pass by itself. An outage is for the writer to log.
func (k *Keeper) report(err error) error {
	if failure := database.Describe(err); failure.Permanent() {
		k.warnOnce("usage database: the rollups cannot be updated, so sums get slower", failure.Text)
	}
	return err
}

// mend creates what is missing, or says why the rollups are of no use. It always fails, so
// that the next look at them comes later.
func (k *Keeper) mend(ctx context.Context, setup database.Setup) error {
	switch {
	case setup.Has(database.Installed | database.Watched):
		k.warnOnce("usage database: this role cannot update the rollups, so another must",
			"it lacks the rights that usage_rollups.postgresql.sql lists, or is under a row policy")
	case k.config.Migrate:
		k.tryInstall(ctx, setup)
	case setup.Has(database.Installed):
		k.warnOnce("usage database: sums read the whole table until the script usage_rollups is applied again",
			"usage_events or one of its partitions lacks a trigger")
	}
	return errNotSetUp
}

// These make the background wait longer.
var (
	errNotSetUp  = errors.New("the rollups are not set up")
	errOvertaken = errors.New("another process is building the rollups")
)

func (k *Keeper) warnOnce(message, cause string) {
	if k.warned != message {
		k.warned = message
		k.config.Logger.Warn(message, "cause", cause)
	}
}
