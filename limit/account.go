package limit

import (
	"slices"
	"time"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// account is what one limiter knows and owns of one limit. The book's lock guards it.
//
// The limiter admits only within granted, which is never more than its lease in the ledger. It
// lowers granted before it sends a smaller claim, and raises it only when a view, taken after the
// claim was committed, shows room. So the spend and all that is granted stay within the limit.
type account struct {
	rule
	deleted bool // the limit is gone, and the account lasts until its holds have ended

	period protocol.Period
	// used is a lower bound on what the period has used, and so a reason to refuse. It rises with
	// views, and with the costs that are settled here. A view may already have the event of a hold that
	// is settled a moment later, and adding that cost would count it twice. So epoch changes with each
	// view that raises used, and with each period, and only a hold of the current epoch adds its cost.
	used  int64
	epoch uint32
	// alerted counts the thresholds that used has reached.
	alerted int

	// The lease covers the holds under way, and the costs that the ledger cannot see yet.
	granted, held, pending int64
	costs                  []cost // the parts of pending, oldest first
	holds                  int
	oversize               bool           // one of the holds has the slot
	recorded               protocol.Lease // as last sent to the ledger
	// stale means that granted must not be used before the next view.
	stale bool

	// By the last view: others has the other limiters' leases, and taken has those and the spend.
	others protocol.Lease
	taken  int64
	seenAt time.Time
	// slotWon is true from a view that gives the limiter the slot, until the waiters have been served.
	slotWon bool
	// yieldUntil leaves the slot to another limiter that is waiting for it.
	yieldUntil time.Time

	// owesView means that costs have left the lease since, which may have passed a threshold.
	owesView   bool
	quarantine quarantine

	lastUsed time.Time
	// peak is the most that was held since the last review, and lastPeak the same before it.
	peak, lastPeak int64
	// lowWater is the free amount below which the lease is topped up.
	lowWater int64
	demand   demand

	active, queued bool // it is in the book's list of that name
}

// cost is settled use that is still on the lease.
type cost struct {
	period protocol.Period
	amount int64
	// committed reports whether the events are in the table. While it is nil, amount can grow.
	committed func() bool
}

// demand is what the waiting requests need of an account.
type demand struct {
	amount   int64
	oversize bool
	// blocked counts those for which the last view has no room.
	blocked int
	wants   protocol.Want
}

func (a *account) counts() bool { return a.Unit == protocol.Requests }

func (a *account) busy() int64 { return a.held + a.pending }

func (a *account) free() int64 { return a.granted - a.busy() }

// left is what neither this limiter's holds and costs nor anything in the last view has taken.
func (a *account) left() int64 { return a.most - a.taken - a.busy() }

func (a *account) exhausted() bool { return a.used >= a.most }

func (a *account) status() Status { return a.rule.status(a.period, a.used) }

// roll begins the period that holds now, if that is another. The lease carries over, since the
// other limiters count it against whichever period they are in.
func (a *account) roll(now time.Time) {
	second := now.Unix()
	if a.period.Start <= second && second < a.period.End {
		return
	}
	// A count that was given back made room in its own period, and no lease stands behind that room.
	refunded := slices.ContainsFunc(a.costs, func(c cost) bool { return c.amount < 0 })
	a.stale = a.stale || refunded || second < a.period.Start // or the clock was set back
	a.period, a.used, a.alerted = a.periodAt(now), 0, 0
	a.epoch++
	a.taken, a.seenAt = a.others.Amount, time.Time{}
}

// change applies a new version of the limit.
func (a *account) change(r rule) {
	if r.most != a.most {
		a.alerted = 0
	}
	if r.zone != a.zone {
		a.period = protocol.Period{}
	}
	a.stale = a.stale || a.deleted || r.most < a.most || r.zone != a.zone
	a.rule, a.deleted = r, false
}

// charge puts settled use on the lease.
func (a *account) charge(amount int64, epoch uint32) {
	amount = min(amount, protocol.Most-a.pending)
	if amount == 0 {
		return
	}
	if epoch == a.epoch {
		a.used = min(a.used+amount, protocol.Most)
	}
	a.pending += amount
	if n := len(a.costs); n > 0 && a.costs[n-1].committed == nil && a.costs[n-1].period == a.period {
		a.costs[n-1].amount += amount
		return
	}
	a.costs = append(a.costs, cost{period: a.period, amount: amount})
}

// retire takes off the lease all counts of requests, the costs whose events are committed, and those
// of periods that have ended on every clock. It appends them to charges, which must be written
// together with the next claim.
func (a *account) retire(now time.Time, charges []protocol.Charge, barrier func() func() bool) []protocol.Charge {
	const maxSealed = 8 // bounds the costs while no event is being committed
	done := 0
	for i := range a.costs[:min(len(a.costs), maxSealed)] {
		c := &a.costs[i]
		if c.committed == nil && !a.counts() {
			c.committed = barrier()
		}
		past := now.Add(-protocol.MaxSkew).Unix() >= c.period.End
		if i > done || !past && c.committed != nil && !c.committed() {
			continue
		}
		done++
		charges = append(charges, protocol.Charge{Name: a.Name, Period: c.period, Amount: c.amount})
		a.pending -= c.amount
		a.granted = max(a.granted-max(c.amount, 0), -protocol.Most)
		if c.period == a.period {
			a.taken = min(a.taken+c.amount, 3*protocol.Most)
		}
	}
	a.costs, a.owesView = slices.Delete(a.costs, 0, done), a.owesView || done > 0
	return charges
}

// claim returns the lease to ask for, and gives up at once what is granted beyond it. With slack,
// it asks for more than the requests under way and waiting need.
func (a *account) claim(slack bool) protocol.Lease {
	amount := a.busy() + a.demand.amount
	if left := a.left() - a.demand.amount; slack && left > 0 && a.others.Wants != protocol.WantsRoom {
		belowPeak := max(max(a.peak, a.lastPeak)-a.held-a.demand.amount, 0) // as much is likely to be held again
		amount += min(left/sliceShare+belowPeak, left/2)
	}
	amount = min(max(amount, 0), protocol.Most)
	a.granted = min(a.granted, amount)
	return protocol.Lease{Amount: amount, Oversize: a.oversize || a.demand.oversize, Wants: a.demand.wants}
}

// sliceShare makes the slack of a lease an eighth of what is left. That lasts through an outage
// when the limit is far, and is little to lose sight of when a process is killed.
const sliceShare = 8

// observe grants as much of the recorded lease as the view has room for.
func (a *account) observe(now time.Time, view protocol.View) {
	a.others, a.taken = view.Others, view.Used+view.Ahead+view.Others.Amount
	a.granted = max(min(a.recorded.Amount, a.most-a.taken), -protocol.Most)
	a.slotWon = a.recorded.Oversize && !view.Others.Oversize
	a.seenAt, a.stale, a.owesView, a.quarantine = now, false, false, quarantine{}

	unseen := int64(0) // the most that the view can lack
	for _, c := range a.costs {
		if c.period == a.period {
			unseen += c.amount
		}
	}
	switch {
	case a.counts():
		a.used = view.Used + unseen
	case view.Used > a.used:
		a.used = view.Used
		a.epoch++
	default: // less if events were lost or deleted
		a.used = min(a.used, view.Used+unseen)
	}
}

// overclaims reports whether the recorded lease keeps from other limiters what this one cannot use.
func (a *account) overclaims() bool {
	return a.recorded.Amount > max(a.granted, a.busy(), 0) || a.recorded.Oversize && !a.oversize
}

// steady reports whether the ledger has nothing to learn of the account.
func (a *account) steady() bool {
	return len(a.costs) == 0 && a.recorded == protocol.Lease{Amount: a.held, Oversize: a.oversize}
}

// rest forgets what will be out of date when the account is next used.
func (a *account) rest() {
	a.active, a.costs = false, nil
	a.granted, a.peak, a.lastPeak = 0, 0, 0
	a.others, a.taken = protocol.Lease{}, max(a.used, 0)
}
