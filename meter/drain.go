package meter

import (
	"context"
	"sync"
	"time"
)

// drain is the handler's context, which outlives the client by a timeout.
type drain struct {
	ctx     context.Context
	cancel  context.CancelFunc
	timeout time.Duration
	unwatch func() bool

	mu    sync.Mutex
	timer *time.Timer // set once the client has left
}

func (d *drain) watch(client context.Context, timeout time.Duration) {
	d.timeout = timeout
	d.ctx, d.cancel = context.WithCancel(context.WithoutCancel(client))
	d.unwatch = context.AfterFunc(client, d.begin)
}

// begin starts the timeout, unless it is running or the handler is done.
func (d *drain) begin() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer == nil && d.ctx.Err() == nil {
		d.timer = time.AfterFunc(d.timeout, d.cancel)
	}
}

// cutOff reports whether the timeout has run out. Ask before calling stop.
func (d *drain) cutOff() bool { return d.ctx.Err() != nil }

func (d *drain) stop() {
	d.unwatch()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cancel()
	if d.timer != nil {
		d.timer.Stop()
	}
}
