// Package protocol is what a limiter and a ledger say to each other.
//
// A ledger decides nothing. It records what each limiter claims of a limit, commits that, and
// then shows the limiter one snapshot of the spend and of the others' claims. Of two limiters
// that claim at once, at least one therefore sees the other, and no lock is held in between.
package protocol

import (
	"context"
	"errors"
	"math"
	"time"
)

const (
	// Term is how long a write keeps its holder's leases from expiring, by the ledger's clock.
	Term = 45 * time.Second
	// Grace is how long expired leases go on counting. Only time that a sweep has seen pass
	// counts towards it, so an outage of the ledger does not.
	Grace = 2 * time.Minute
	// SweepInterval is the time between a limiter's sweeps.
	SweepInterval = 10 * time.Second
	// SweepCredit is the most of the grace that can pass from one sweep to the next.
	SweepCredit = 15 * time.Second
	// Retention is how long a ledger remembers a period that has ended, and a holder that has
	// expired without a lease.
	Retention = time.Hour
	// MaxSkew is by how much the clocks of two limiters may differ.
	MaxSkew = time.Minute
)

// ErrTurnedDown marks the error of a ledger that can be reached, and has failed to do what was asked.
var ErrTurnedDown = errors.New("turned down by the ledger")

// Ledger is shared by the limiters of a fleet. Its methods are safe for concurrent use, and
// give up by themselves on a server that does not answer.
type Ledger interface {
	// Put adds a rule, or replaces the one of that name.
	Put(ctx context.Context, rule Rule) error
	// Remove deletes a rule, and reports whether there was one.
	Remove(ctx context.Context, name Name) (found bool, err error)
	// Rules returns those in scope, in any order.
	Rules(ctx context.Context, scope Scope) ([]Rule, error)

	// Exchange commits the batch's write, and then reads. After an error, the write may or may
	// not have been applied.
	Exchange(ctx context.Context, batch *Batch) (*Reply, error)
	// Sweep lets the grace of expired holders run, and deletes what is no longer needed.
	Sweep(ctx context.Context) error
	// Announce records an alert, and reports whether it was first announced with this token.
	Announce(ctx context.Context, token string, alert Alert) (first bool, err error)

	// Barrier returns a function that reports whether every event that the usage store has been
	// given until now is committed, or lost. Neither does any I/O.
	Barrier() (passed func() bool)
	// Flush writes the events that the usage store has queued.
	Flush(ctx context.Context)
}

// Scope selects the rules on a key id and those below it or, with Above, those above it.
type Scope struct {
	KeyID string
	Above bool
}

// Batch is one round trip.
type Batch struct {
	// Holder names the limiter, for the whole of its life. A batch without one is an operator's,
	// and needs only [View.Used].
	Holder string
	// Write may be nil.
	Write *Write
	// Version is that of the rules which the limiter has, or AllRules or NoRules.
	Version int64
	Probes  []Probe
}

// The special values of [Batch.Version].
const (
	AllRules int64 = 0
	NoRules  int64 = math.MaxInt64
)

// Write renews all the leases of a holder, and changes some.
type Write struct {
	// Seq numbers a holder's writes from 1. A write is repeated until it is answered, and one that
	// is not above the last that the ledger has applied only renews.
	Seq int64
	// Replace deletes the leases that Claims lacks.
	Replace bool
	Claims  []Claim
	Charges []Charge
}

// Claim sets a holder's lease on a limit. The zero lease deletes it.
type Claim struct {
	Name
	Lease
}

// Lease is the part of a limit that a holder has reserved.
type Lease struct {
	Amount int64
	// Oversize reserves the limit's one slot for a hold that does not fit.
	Oversize bool
	Wants    Want
}

// Want is what a holder's requests are waiting for.
type Want int

// The wants, in rising order.
const (
	WantsNothing Want = iota
	WantsSlot
	WantsRoom
)

// Charge is use that leaves a lease. Money and tokens are in the usage events by then, so a ledger
// that can read those keeps only the charges of requests.
type Charge struct {
	Name
	Period
	Amount int64
}

// Probe asks how a limit stands in a period.
type Probe struct {
	Name
	Period
	// Ending means that the period is about to end, and asks for [View.Ahead].
	Ending bool
}

// View answers a probe. No amount is above [Most].
type View struct {
	// Used is what the period has used. Ahead is what is dated after it, by a faster clock.
	Used, Ahead int64
	// Others sums the leases of all other holders. Expired ones want nothing.
	Others Lease
}

// Reply answers a batch. All of it but Previous is from one snapshot.
type Reply struct {
	// Previous is the holder's last Seq that the ledger had before this write, or zero.
	Previous int64
	// Version grows with every change to the rules.
	Version int64
	// Changed and Removed are the changes since the batch's Version. With Complete, Changed is all rules.
	Complete bool
	Changed  []Rule
	Removed  []Name
	// Views are in the order of the probes.
	Views []View
}

// Alert says that a budget has reached a threshold in a period.
type Alert struct {
	Name
	Period
	Max, Threshold float64
}
