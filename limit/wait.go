package limit

import (
	"slices"
	"time"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// maxBlocked is the most requests of one key id that wait for room. Further ones are refused.
const maxBlocked = 1000

// servePause returns the least time from one pass over the waiters to the next. It keeps a crowd of
// them from taking the lock from the requests that have a lease.
func servePause(waiters int) time.Duration {
	return time.Duration(waiters/100) * time.Millisecond
}

// waiter is a request that the leases do not cover.
type waiter struct {
	request Request
	since   time.Time
	// firstTrip is the number of exchanges that had ended when it came.
	firstTrip int64
	// answered is closed when verdict is set.
	answered chan struct{}
	verdict  verdict
}

func (b *book) addWaiter(now time.Time, request *Request) *waiter {
	w := &waiter{request: *request, since: now, firstTrip: b.stats.RoundTrips, answered: make(chan struct{})}
	w.request.Others = slices.Clone(request.Others)
	b.waiters = append(b.waiters, w)
	b.stats.Waited++
	b.signal()
	return w
}

// abandon ends the wait of a request whose client has gone.
func (b *book) abandon(w *waiter) {
	b.mu.Lock()
	if i := slices.Index(b.waiters, w); i >= 0 {
		b.waiters = slices.Delete(b.waiters, i, i+1)
	}
	hold := w.verdict.hold
	b.mu.Unlock()
	hold.Release()
}

// serve answers the waiters that it can, in the order of their arrival. For the others it notes
// the demand on each account, in b.planned.
func (b *book) serve(now time.Time) {
	b.answer(func(w *waiter) (verdict, bool) { return b.decide(now, &w.request) })

	for _, a := range b.planned {
		a.demand = demand{}
	}
	clear(b.planned)
	clear(b.blocked)
	b.planned, b.servedAt = b.planned[:0], now
	b.answer(func(w *waiter) (verdict, bool) {
		refusal := b.plan(now, w)
		return verdict{refusal: refusal}, refusal != nil
	})
}

// answer removes the waiters for which decide has a verdict.
func (b *book) answer(decide func(*waiter) (verdict, bool)) {
	b.waiters = slices.DeleteFunc(b.waiters, func(w *waiter) bool {
		v, decided := decide(w)
		if decided {
			b.stats.count(v)
			w.verdict = v
			close(w.answered)
		}
		return decided
	})
}

// plan adds a waiter to the demand on its accounts, or refuses it if it has waited long enough.
// One that the last view of some limit has no room for asks nothing of the others, so that a
// key that is at its own limit takes no lease from its team.
func (b *book) plan(now time.Time, w *waiter) *Refusal {
	if refusal := b.bind(now, &w.request); refusal != nil {
		return refusal
	}
	waited, trips := now.Sub(w.since), b.stats.RoundTrips-w.firstTrip
	if waited >= longestWait {
		return unavailable()
	}
	if p := b.exhaustedPart(); p != nil { // by a view that is too old to refuse on
		b.touch(now, p.account)
		if !p.account.quarantine.suspect {
			b.enqueue(p.account)
		}
		return nil
	}

	// A slow ledger is no reason to give up, so a wait must also have had its round trips.
	impatient, starved := waited >= patience && trips >= 3, waited >= maxWait && trips >= 20
	for i := range b.parts {
		p, a := &b.parts[i], b.parts[i].account
		blocked := p.amount > 0 && !p.fits() && !a.slotOpen(now)
		if blocked && (impatient || b.blocked[w.request.KeyID] >= maxBlocked) || starved && !p.covered() {
			return p.refuse(now, Busy)
		}
		if blocked {
			d := b.demandOn(now, a)
			d.blocked++
			b.blocked[w.request.KeyID]++
			d.wants = max(d.wants, p.want())
			return nil
		}
	}
	for _, p := range b.parts {
		if p.amount == 0 {
			continue
		}
		if d := b.demandOn(now, p.account); p.fits() {
			d.amount += p.amount
		} else {
			d.oversize = true
		}
	}
	return nil
}

func (b *book) demandOn(now time.Time, a *account) *demand {
	if a.demand == (demand{}) {
		b.touch(now, a)
		b.planned = append(b.planned, a)
	}
	return &a.demand
}

// slotOpen reports whether, by the last view, one more waiter could be admitted as oversize.
func (a *account) slotOpen(now time.Time) bool {
	taken := a.oversize || a.demand.oversize || a.others.Oversize || now.Before(a.yieldUntil)
	return !a.counts() && !taken && a.left() > a.demand.amount
}

// want returns what the other limiters can do for a part that is blocked.
func (p *part) want() protocol.Want {
	a := p.account
	if left := a.left() - a.demand.amount; left <= 0 || p.amount <= left+a.others.Amount {
		return protocol.WantsRoom
	}
	return protocol.WantsSlot
}
