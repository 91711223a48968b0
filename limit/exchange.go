package limit

import (
	"slices"
	"time"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// maxProbes bounds an exchange, so that a crowd of cold keys cannot make one time out.
const maxProbes = 250

// link is the state of the talk with the ledger. One exchange is under way at a time.
type link struct {
	seq int64
	// unanswered is the last write, until the ledger has answered it.
	unanswered *protocol.Write
	// replace means that the ledger may not have the leases that the accounts have recorded.
	replace bool
	// validUntil is the end of the trust in the leases.
	validUntil time.Time

	wroteAt, reviewedAt time.Time
	pollAt, retryAt     time.Time
	// synced, unless it is nil, asks for a review at once, and is closed when that has been sent.
	synced chan struct{}

	outage error
	since  time.Time // when the last outage began or ended
}

// exchange is a batch on its way.
type exchange struct {
	protocol.Batch
	accounts []*account // of the probes
	sentAt   time.Time
	synced   chan struct{}
}

// sync asks for an exchange that begins after now. The channel is closed when it has ended.
func (b *book) sync() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.link.synced == nil {
		b.link.synced = make(chan struct{})
	}
	b.signal()
	return b.link.synced
}

// next returns the exchange to make now, which must be finished before next is called again. If
// there is none, it returns how long to wait, unless wake is signalled before.
func (b *book) next() (*exchange, time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, link := b.now(), &b.link
	x := &exchange{Batch: protocol.Batch{Holder: b.holder, Version: b.rules.version}, sentAt: now, synced: link.synced}
	if link.outage != nil {
		if x.synced == nil && now.Before(link.retryAt) {
			return nil, link.retryAt.Sub(now)
		}
		x.Write, link.synced = link.unanswered, nil
		return x, 0
	}

	b.serve(now)
	urgent := b.urgent(now)
	busy := len(urgent) > 0 || len(b.queued) > 0 || link.replace || x.Version == protocol.AllRules
	sinceReview := now.Sub(link.reviewedAt)
	switch {
	case x.synced != nil, sinceReview >= reviewInterval, busy && sinceReview >= earlyReview:
		b.review(now)
		link.reviewedAt, link.synced = now, nil
	case busy:
	case len(b.waiters) > 0:
		return nil, min(link.pollAt.Sub(now), reviewInterval-sinceReview)
	default:
		return nil, reviewInterval - sinceReview
	}
	x.accounts = b.pick(urgent)
	b.fill(x)
	return x, 0
}

// urgent returns the accounts that the waiters need an exchange for: first those that only lack a
// lease, and then those that are to be polled for room.
func (b *book) urgent(now time.Time) []*account {
	poll, valid := !now.Before(b.link.pollAt), now.Before(b.link.validUntil)
	if poll {
		b.link.pollAt = now.Add(b.jittered(pollInterval))
	}
	var short, blocked []*account
	for _, a := range b.planned {
		switch d := a.demand; {
		case d.oversize, d.amount > 0 && (a.stale || !valid || d.amount > a.free()):
			short = append(short, a)
		case d.blocked > 0 && (poll || d.wants > a.recorded.Wants):
			blocked = append(blocked, a)
		}
	}
	return append(short, blocked...)
}

// jittered keeps limiters that have collided from doing so again.
func (b *book) jittered(interval time.Duration) time.Duration {
	return interval - time.Duration(b.jitter.Int64N(int64(interval/2)))
}

// pick returns the accounts of the next exchange. The queue gets a share however many are urgent.
func (b *book) pick(urgent []*account) []*account {
	urgent = urgent[:min(len(urgent), maxProbes/2)]
	n := min(len(b.queued), maxProbes-len(urgent))
	accounts := slices.Clone(b.queued[:n])
	b.queued = slices.Delete(b.queued, 0, n)
	for _, a := range accounts {
		a.queued = false
	}
	for _, a := range urgent {
		if !slices.Contains(accounts[:n], a) {
			accounts = append(accounts, a)
		}
	}
	return accounts
}

// fill gives an exchange its probes and, if there is anything to write, its write.
func (b *book) fill(x *exchange) {
	now, link := x.sentAt, &b.link
	write := &protocol.Write{Seq: link.seq + 1, Replace: link.replace}
	for _, a := range x.accounts {
		a.roll(now)
		x.Probes = append(x.Probes, a.probe(a.period, now))
	}
	claiming := x.accounts
	if write.Replace {
		claiming = b.active
	}
	for _, a := range claiming {
		write.Charges = a.retire(write.Charges, b.barrier)
		lease := a.claim(b.inUse(now, a))
		if lease != a.recorded || write.Replace {
			write.Claims = append(write.Claims, protocol.Claim{Name: a.Name, Lease: lease})
			b.record(a, lease)
		}
	}

	renew := b.stats.Leases > 0 && now.Sub(link.wroteAt) >= renewInterval
	if renew || write.Replace || len(write.Claims) > 0 || len(write.Charges) > 0 {
		x.Write, link.unanswered = write, write
		link.seq, link.replace = write.Seq, false
	}
}

func (b *book) record(a *account, lease protocol.Lease) {
	if a.recorded != (protocol.Lease{}) {
		b.stats.Leases--
	}
	if lease != (protocol.Lease{}) {
		b.stats.Leases++
	}
	a.recorded = lease
}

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

	problems = b.rules.update(changed, reply.Removed, x.Version == protocol.AllRules)
	b.rules.loaded, b.rules.version = true, reply.Version
	if reply.Version < x.Version { // a failover or a restore has undone some changes
		b.rules.version = protocol.AllRules
	}

	if x.Write != nil {
		b.link.unanswered, b.link.wroteAt, b.link.validUntil = nil, x.sentAt, x.sentAt.Add(leaseLifetime)
	}
	if x.Write != nil && !x.Write.Replace && reply.Previous != x.Write.Seq-1 {
		// The leases have been swept, or a failover has lost writes, or there is no telling.
		b.link.replace = true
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
	for i, a := range x.accounts {
		if a.roll(now); a.period == x.Probes[i].Period {
			a.observe(now, views[i])
			b.checkThresholds(a)
		}
	}
	b.serve(now)
	for _, a := range x.accounts {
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
		close(x.synced) // its waiter needs the lock to see anything
	}
}

// outage returns the error of the last exchange.
func (b *book) outage() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.link.outage
}
