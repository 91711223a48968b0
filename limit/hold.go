package limit

import "time"

// Hold is what an admitted request has reserved under its limits. End it with Settle or Release.
// Its methods are safe for concurrent use, and do nothing on nil.
type Hold struct {
	book   *book
	parts  []part
	inline [4]part // the usual home of parts, which spares an allocation
	ended  bool    // guarded by book.mu
}

// Settle turns the hold into the request's real cost. Call it once the usage store has been given
// the request's event: a ledger in a database learns the cost from there. Only the first Settle or
// Release has an effect.
func (h *Hold) Settle(cost Amount) {
	if h != nil {
		h.book.end(h, cost, true)
	}
}

// Release ends the hold of a request that never ran. That uses nothing up, not even its count.
func (h *Hold) Release() {
	if h != nil {
		h.book.end(h, Amount{}, false)
	}
}

// Tightest returns, of the limits in unit on the request's own key id, the one with the least left.
// It does no I/O, so it may lack the last second of other processes. Used includes this request:
// its count, and until it ends, what it holds.
func (h *Hold) Tightest(unit Unit) (tightest Status, ok bool) {
	if h == nil {
		return Status{}, false
	}
	h.book.mu.Lock()
	defer h.book.mu.Unlock()
	var least int64
	for _, p := range h.parts {
		a := p.account
		if !p.own || Unit(a.Unit) != unit {
			continue
		}
		used := a.used
		if !a.counts() && !h.ended {
			used += p.amount
		}
		if !ok || a.most-used < least {
			tightest, least, ok = a.rule.status(a.period, used), a.most-used, true
		}
	}
	return tightest, ok
}

// part is a request's hold under one limit.
type part struct {
	account *account
	// amount is what it needs of the lease. An oversize hold has the slot instead.
	amount   int64
	oversize bool
	own      bool   // the limit is on the request's own key id
	epoch    uint32 // the account's, at admission
}

// fits reports whether, by the last view, the limit has room for the part beside earlier waiters.
func (p *part) fits() bool { return p.amount <= p.account.left()-p.account.demand.amount }

// covered reports whether the account can take the part now: on its lease, or else in the slot.
// The slot needs something to be left. It also needs the lease to cover the cost of the slot's last
// hold, since other limiters would otherwise give that amount away as well.
func (p *part) covered() bool {
	a := p.account
	return !a.stale && (p.amount <= a.free() || a.slotWon && !a.oversize && a.free() >= 0 && a.left() > 0)
}

// waive lets a part through that the lease may not cover. Its cost is charged all the same.
func (p *part) waive() {
	if p.amount > p.account.free() {
		p.amount = 0
	}
}

func (p *part) refuse(now time.Time, reason Reason) *Refusal {
	a := p.account
	refusal := &Refusal{Reason: reason, Unit: Unit(a.Unit)}
	status := a.status()
	if p.own {
		refusal.Own = &status
	}
	switch {
	case reason == Busy:
		refusal.RetryAfter = shortRetry
	case reason != Unpriced && a.most > 0 && !status.Resets.IsZero():
		refusal.Resets, refusal.RetryAfter = status.Resets.UTC(), status.Resets.Sub(now)
	}
	return refusal
}

func (p *part) refuseExhausted(now time.Time) *Refusal {
	if Unit(p.account.Unit) == USD {
		return p.refuse(now, Spent)
	}
	return p.refuse(now, UsedUp)
}

func unavailable() *Refusal { return &Refusal{Reason: Unavailable, RetryAfter: shortRetry} }
