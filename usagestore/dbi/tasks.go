package dbi

import (
	"context"
	"sync"
)

// tasks is a group of goroutines that, unlike a sync.WaitGroup, may be added to
// while someone waits, and can be waited for in a select.
type tasks struct {
	mu      sync.Mutex
	running int
	closed  bool
	done    chan struct{} // closed when running falls to zero
}

// start runs task in a goroutine, unless the group is closed.
func (t *tasks) start(task func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false
	}
	if t.running++; t.running == 1 {
		t.done = make(chan struct{})
	}
	go func() {
		defer t.finish()
		task()
	}()
	return true
}

func (t *tasks) finish() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running--; t.running == 0 {
		close(t.done)
	}
}

// idle returns a channel that is closed when no task is running.
func (t *tasks) idle() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done == nil {
		t.done = make(chan struct{})
		close(t.done)
	}
	return t.done
}

// close is idle, and lets no further task start.
func (t *tasks) close() <-chan struct{} {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	return t.idle()
}

// wait prefers done to ctx when both are ready.
func wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}
