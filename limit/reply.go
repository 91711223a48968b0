package limit

import (
	"errors"
	"time"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// succeed finishes an exchange with its reply. It returns the limits whose problems are new.
func (b *book) succeed(x *exchange, reply *protocol.Reply) (problems []rule) {
	changed := make([]rule, len(reply.Changed))
	for i, stored := range reply.Changed {
		changed[i] = newRule(stored) // which may read a file
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.now()
	b.finish(now, x, nil)

	problems = append(b.rules.update(changed, reply.Removed, reply.Complete), b.isolation.blame(now)...)
	b.rules.loaded, b.rules.version = true, reply.Version
	if reply.Version < x.Version && !reply.Complete { // a failover or a restore has undone some changes
		b.rules.version = protocol.AllRules
	}

	if x.Write != nil {
		b.link.unanswered, b.link.wroteAt, b.link.validUntil = nil, x.sentAt, x.sentAt.Add(leaseLifetime)
	}
	// If the ledger's last write was not the one before this, the leases have been swept, or a failover
	// has lost writes. Or this is a repeat, which cannot tell whether its first attempt found that.
	if x.Write != nil && !x.Write.Replace && reply.Previous != x.Write.Seq-1 {
		b.link.replace = true
		if reply.Previous < x.Write.Seq && !reply.Complete {
			b.rules.version = protocol.AllRules
		}
		for _, a := range b.active {
			a.stale = true
		}
		return problems
	}
	b.observe(now, x, reply.Views)
	return problems
}

// observe gives the accounts their views, and the waiters what that has granted.
func (b *book) observe(now time.Time, x *exchange, views []protocol.View) {
	for i, a := range x.probed {
		if a.roll(now); a.period == x.Probes[i].Period {
			a.observe(now, views[i])
			b.checkThresholds(a)
		}
	}
	b.serve(now)
	for _, a := range x.probed {
		a.slotWon, a.lowWater = false, min(a.free(), a.left()/sliceShare)/2
		yields := a.others.Wants == protocol.WantsRoom && a.free() > a.demand.amount
		if yields || a.overclaims() {
			b.enqueue(a)
		}
	}
}

// fail finishes an exchange that has got no reply.
func (b *book) fail(x *exchange, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.now()
	if errors.Is(err, protocol.ErrTurnedDown) && len(x.probed) > 0 {
		b.isolation.failed, b.isolation.cause = x.probed, err
		b.finish(now, x, nil)
		return
	}
	b.isolation.failed = nil
	b.finish(now, x, err)
	b.link.retryAt = now.Add(b.jittered(retryInterval))
	// The next server may have another history, so read all its rules and check the leases by a write.
	b.rules.version, b.link.wroteAt = protocol.AllRules, time.Time{}
	b.serve(now)
}

func (b *book) finish(now time.Time, x *exchange, outage error) {
	b.stats.RoundTrips++
	if (outage == nil) != (b.link.outage == nil) {
		b.link.since = now
	}
	b.link.outage = outage
	if x.synced != nil {
		close(x.synced) // whoever waits for it needs the lock to see anything
	}
}

// outage returns why the ledger is unreachable, or nil.
func (b *book) outage() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.link.outage
}
