package limit

import (
	"slices"
	"time"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// verdict is the answer to a request. With neither field set, no limit binds it.
type verdict struct {
	hold    *Hold
	refusal *Refusal
}

// admit answers a request or, if that takes the ledger, makes it a waiter.
func (b *book) admit(request *Request) (verdict, *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.now()
	v, decided := b.decide(now, request)
	if !decided {
		crowded := -1
		if b.blocked[request.KeyID] >= maxBlocked {
			crowded = slices.IndexFunc(b.parts, func(p part) bool { return p.amount > 0 && !p.fits() })
		}
		if crowded < 0 {
			return verdict{}, b.addWaiter(now, request)
		}
		v.refusal = b.parts[crowded].refuse(now, Busy)
	}
	b.stats.count(v)
	return v, nil
}

func (b *book) binds(keyID string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for root := range keytree.Path(keyID) {
		if len(b.rules.byKey[root]) > 0 {
			return true
		}
	}
	return !b.rules.loaded || b.closing
}

// decide answers a request from what the book knows. If it cannot, b.parts has the limits that
// bind the request.
func (b *book) decide(now time.Time, request *Request) (v verdict, decided bool) {
	if b.closing {
		return verdict{refusal: unavailable()}, true
	}
	if refusal := b.bind(now, request); refusal != nil {
		return verdict{refusal: refusal}, true
	}
	down := b.link.outage != nil
	for _, p := range b.parts {
		if a := p.account; a.quarantine.unreadable() && p.amount > 0 {
			b.touch(now, a) // so that it is probed again
			down = down || a.exhausted() || !p.covered()
		}
	}
	if p := b.exhaustedPart(); p != nil {
		b.touch(now, p.account)
		if !down && p.account.most > 0 && now.Sub(p.account.seenAt) >= viewLifetime {
			return verdict{}, false
		}
		return verdict{refusal: p.refuseExhausted(now)}, true
	}

	switch {
	case b.rules.loaded && b.covered(now):
	case !down:
		return verdict{}, false
	case !b.failOpen:
		return verdict{refusal: unavailable()}, true
	default:
		b.stats.FailedOpen++
		for i := range b.parts {
			b.parts[i].waive()
		}
	}
	return verdict{hold: b.take(now)}, true
}

// bind sets b.parts to the limits that bind a request, or refuses one that they cannot hold.
func (b *book) bind(now time.Time, request *Request) *Refusal {
	b.parts = b.parts[:0]
	for root := range keytree.Path(request.KeyID) {
		for _, a := range b.rules.byKey[root] {
			if a.deleted {
				continue
			}
			p := part{account: a, own: root != "" && len(root) == len(request.KeyID)}
			if a.Model != "" && !a.covers(request.Model) {
				if request.Indirect || slices.ContainsFunc(request.Others, a.covers) {
					return &Refusal{Reason: OtherModel, Unit: Unit(a.Unit)}
				}
				continue
			}
			a.roll(now)
			if request.Unpriced && a.Unit == protocol.USD {
				return p.refuse(now, Unpriced)
			}
			// Only a free model holds nothing.
			if a.Unit != protocol.USD || request.Worst.USD != 0 {
				p.amount = max(request.Worst.in(a.Unit), 1)
			}
			b.parts = append(b.parts, p)
		}
	}
	return nil
}

func (a *account) covers(model Model) bool {
	return a.Covers(model.Name) || model.Alias != "" && a.Covers(model.Alias)
}

// exhaustedPart returns, of the bound limits that have nothing left, the one to tell the client
// of: a budget before others, and then the one that resets last.
func (b *book) exhaustedPart() (worst *part) {
	rank := func(a *account) (rank int64) {
		if rank = a.period.End; a.most == 0 {
			rank = protocol.Forever.End
		}
		if a.Unit == protocol.USD {
			rank += protocol.Forever.End
		}
		return rank
	}
	for i := range b.parts {
		p := &b.parts[i]
		if a := p.account; a.exhausted() && (p.amount > 0 || a.most == 0) && (worst == nil || rank(a) > rank(worst.account)) {
			worst = p
		}
	}
	return worst
}

// covered reports whether the leases have room for all the bound parts.
func (b *book) covered(now time.Time) bool {
	valid := now.Before(b.link.validUntil)
	for i := range b.parts {
		if p := &b.parts[i]; p.amount > 0 && (!valid || !p.covered()) {
			return false
		}
	}
	return true
}

// take turns the bound parts into a hold, or into nil if there are none.
func (b *book) take(now time.Time) *Hold {
	if len(b.parts) == 0 {
		return nil
	}
	h := &Hold{book: b}
	h.parts = append(h.inline[:0], b.parts...)
	for i := range h.parts {
		p, a := &h.parts[i], h.parts[i].account
		b.touch(now, a)
		p.epoch = a.epoch
		a.holds++
		switch {
		case a.counts():
			a.charge(1, a.epoch)
		case p.amount > 0 && p.amount > a.free():
			p.amount, p.oversize = 0, true
			a.oversize, a.slotWon = true, false
		default:
			a.held += p.amount
			a.peak = max(a.peak, a.held)
		}
		if a.free() < a.lowWater || a.counts() && a.exhausted() {
			b.enqueue(a)
		}
	}
	b.stats.Holds++
	return h
}

// end takes a hold off its limits, and charges them the cost if the request ran.
func (b *book) end(h *Hold, cost Amount, ran bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.ended {
		return
	}
	h.ended = true
	b.stats.Holds--
	now := b.now()
	for _, p := range h.parts {
		a := p.account
		a.roll(now)
		a.holds--
		switch {
		case !a.counts():
			a.held -= p.amount
			a.charge(cost.in(a.Unit), p.epoch)
			b.checkThresholds(a)
		case !ran && p.epoch == a.epoch:
			a.charge(-1, p.epoch)
		default:
			continue
		}
		if p.oversize {
			a.oversize = false
			if a.others.Wants != protocol.WantsNothing {
				a.yieldUntil = now.Add(2 * pollInterval)
			}
		}
		awaited := a.demand.blocked > 0 || a.others.Wants == protocol.WantsRoom
		if p.oversize || awaited || a.free() < 0 {
			b.enqueue(a)
		}
	}
}
