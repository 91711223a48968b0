package meter

import (
	"context"
	"errors"
	"sync"
	"time"
)

// The causes with which a handler's context ends early.
var (
	errClientLeft = errors.New("the client left")
	errTimedOut   = errors.New("the server's timeout ended the request")
	errCutOff     = errors.New("the proxy shut down")
)

// drain is the handler's context, which outlives the client by a timeout.
type drain struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	unwatch func() bool // nil until watch is called

	mu    sync.Mutex
	timer *time.Timer // set once the client has left
}

// watch calls left when the client's context ends.
func (d *drain) watch(client context.Context, left func()) {
	d.unwatch = context.AfterFunc(client, left)
}

// begin starts the timeout, unless it is running or the handler is done.
func (d *drain) begin(timeout time.Duration, cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer == nil && d.ctx.Err() == nil {
		d.timer = time.AfterFunc(timeout, func() { d.cancel(cause) })
	}
}

// ended returns why the handler has been told to stop, or nil. Ask before calling stop.
func (d *drain) ended() error {
	if d.ctx.Err() == nil {
		return nil
	}
	return context.Cause(d.ctx)
}

func (d *drain) stop() {
	if d.unwatch != nil {
		d.unwatch()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cancel(nil)
	if d.timer != nil {
		d.timer.Stop()
	}
}
