// Package await has the waits that a context can cut short.
package await

import (
	"context"
	"time"
)

// Closed waits until done is closed, and fails if ctx ends before that.
func Closed(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return context.Cause(ctx)
	}
}

// Sleep waits for d, and reports whether ctx let it sleep to the end.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Within returns a copy of ctx that also ends, with the same cause, when life does.
// It ties a caller's work to the life of the object that does it.
func Within(ctx, life context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if life.Err() != nil {
		cancel(context.Cause(life))
	}
	stop := context.AfterFunc(life, func() { cancel(context.Cause(life)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// InTurn runs fn once there is room in turns, and takes up a place there meanwhile. It fails if
// ctx ends first.
func InTurn(ctx context.Context, turns chan struct{}, fn func() error) error {
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
		return fn()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
