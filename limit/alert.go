package limit

import (
	"context"
	"crypto/rand"
	"log/slog"
	"runtime/debug"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/internal/backoff"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// maxAlerts bounds the alerts that wait. A budget that finds no room tries again when it is next used.
const maxAlerts = 1000

type alert struct {
	protocol.Alert
	status Status
	token  string // tells its announcement from every other, and is kept for a retry
}

// notifier calls [Config.OnThreshold] for the alerts that this limiter is the first to announce.
type notifier struct {
	ledger protocol.Ledger
	call   func(Status, float64)
	log    *slog.Logger
	queue  chan alert
}

func (n *notifier) offer(a alert) bool {
	a.token = rand.Text()
	select {
	case n.queue <- a:
		return true
	default:
		return false
	}
}

// run delivers alerts until ctx ends, and then makes one attempt at those that wait. What it
// fails to announce is raised again by the next limiter that looks at the budget.
func (n *notifier) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case a := <-n.queue:
			if !n.deliverPatiently(ctx, a) {
				return
			}
		case <-ctx.Done():
		}
	}
	for len(n.queue) > 0 {
		if n.deliver(<-n.queue) != nil {
			return
		}
	}
}

// deliverPatiently reports whether it succeeded before ctx ended.
func (n *notifier) deliverPatiently(ctx context.Context, a alert) bool {
	err := n.deliver(a)
	if err != nil {
		n.log.Warn("limit: a threshold cannot be reported yet", "key_id", a.KeyID, "threshold", a.Threshold, "cause", err)
	}
	for err != nil && await.Sleep(ctx, backoff.Jittered(2*retryInterval, 0)) {
		err = n.deliver(a)
	}
	return err == nil
}

// deliver cannot be cancelled: an alert that was announced and not delivered would be lost.
func (n *notifier) deliver(a alert) error {
	first, err := n.ledger.Announce(context.Background(), a.token, a.Alert)
	if err != nil || !first {
		return err
	}
	defer func() {
		if p := recover(); p != nil {
			n.log.Error("limit: OnThreshold panicked", "panic", p, "stack", string(debug.Stack()))
		}
	}()
	n.call(a.status, a.Threshold)
	return nil
}
