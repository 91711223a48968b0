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
	// synced is set while somebody waits in sync. The next exchange takes it along, and closes it.
	synced chan struct{}

	outage error
	since  time.Time // when the last outage began or ended
}

// exchange is a batch on its way.
type exchange struct {
	protocol.Batch
	probed []*account
	sentAt time.Time
	synced chan struct{}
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
	if link.outage != nil || b.isolation.failed != nil {
		if link.outage != nil && x.synced == nil && now.Before(link.retryAt) {
			return nil, link.retryAt.Sub(now)
		}
		x.Write, link.synced = link.unanswered, nil
		return x, 0
	}

	if pause := b.servedAt.Add(servePause(len(b.waiters))).Sub(now); pause > 0 {
		return nil, pause
	}
	b.serve(now)
	urgent := b.urgent(now)
	busy := len(urgent) > 0 || len(b.queued) > 0 || link.replace || x.Version == protocol.AllRules
	sinceReview := now.Sub(link.reviewedAt)
	if group := b.isolation.nextGroup(busy || x.synced != nil || sinceReview >= reviewInterval); group != nil {
		x.probed, x.synced = group, nil
		b.fill(x, group)
		return x, 0
	}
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
	accounts := b.pick(urgent)
	x.probed = b.isolation.trusted(now, accounts)
	b.fill(x, accounts)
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
		case a.quarantine.suspect || a.quarantine.unreadable():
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

// fill gives an exchange its probes and, if there is anything to write, the claims of some accounts.
func (b *book) fill(x *exchange, claiming []*account) {
	now, link := x.sentAt, &b.link
	write := &protocol.Write{Seq: link.seq + 1, Replace: link.replace}
	for _, a := range x.probed {
		a.roll(now)
		x.Probes = append(x.Probes, a.probe(a.period, now))
	}
	if write.Replace {
		claiming = b.active
	}
	for _, a := range claiming {
		write.Charges = a.retire(now, write.Charges, b.barrier)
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
