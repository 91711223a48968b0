package tokenstore

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
)

// Base is embedded by stores. It keeps the listener, and has the Start and Poll
// of a store that needs no connection. The zero value is ready to use.
type Base struct {
	// Logger hears of a listener that panics. Nil means [slog.Default].
	Logger *slog.Logger

	listener atomic.Pointer[func(Invalidation)]
}

// OnInvalidate implements [TokenStore].
func (b *Base) OnInvalidate(listener func(Invalidation)) {
	b.deliver(b.listener.Swap(&listener), Invalidation{Reason: ReasonReplaced})
}

// Invalidate calls the listener, if there is one, and waits for it. A panic in
// the listener is logged and goes no further.
func (b *Base) Invalidate(inv Invalidation) {
	b.deliver(b.listener.Load(), inv)
}

// Start does nothing.
func (*Base) Start() {}

// Poll does nothing, which is right for a store that invalidates as it changes.
func (*Base) Poll(context.Context) error { return nil }

func (b *Base) deliver(listener *func(Invalidation), inv Invalidation) {
	if listener == nil || *listener == nil {
		return
	}
	defer func() {
		if p := recover(); p != nil {
			cmp.Or(b.Logger, slog.Default()).Error("token store: the invalidation listener panicked",
				"reason", inv.Reason, "panic", p)
		}
	}()
	(*listener)(inv)
}
