package limit

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// book is all the state of a limiter, and the protocol's every decision. It does no I/O and has
// no goroutine: the limiter asks it for the next batch, and gives it the reply.
//
// One lock guards it and its accounts, which makes a request's holds all or none. Admission is in
// admit.go, the waiting requests are in wait.go, and the talk with the ledger in exchange.go and
// reply.go.
type book struct {
	bookConfig
	// wake is signalled when next may have something new to do.
	wake chan struct{}

	mu    sync.Mutex
	rules index
	// active has the accounts that are in use or have a lease, and queued those of them that the
	// ledger should hear of now. Nothing is done for the others.
	active, queued []*account
	waiters        []*waiter
	planned        []*account     // those with a demand
	parts          []part         // the result of bind
	blocked        map[string]int // the waiters that have no room, by key id
	servedAt       time.Time
	link           link
	isolation      isolation
	closing        bool
	jitter         *rand.Rand
	stats          Stats
}

type bookConfig struct {
	holder   string
	failOpen bool
	now      func() time.Time
	barrier  func() func() bool
	// alert is told of each of thresholds that a budget reaches. It reports whether it had room.
	thresholds []float64
	alert      func(alert) bool
}

func newBook(config bookConfig) *book {
	seed := uint64(crc32.ChecksumIEEE([]byte(config.holder)))
	return &book{
		bookConfig: config,
		wake:       make(chan struct{}, 1),
		blocked:    map[string]int{},
		rules:      index{byKey: map[string][]*account{}},
		jitter:     rand.New(rand.NewPCG(seed, 0)), //nolint:gosec // jitter
	}
}

func (b *book) signal() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// touch notes that a request has an interest in a.
func (b *book) touch(now time.Time, a *account) {
	a.lastUsed = now
	if !a.active {
		a.active = true
		b.active = append(b.active, a)
	}
}

// enqueue has the next exchange claim and probe an active account.
func (b *book) enqueue(a *account) {
	if !a.queued {
		a.queued = true
		b.queued = append(b.queued, a)
		b.signal()
	}
}

// inUse reports whether a should keep a lease for requests that are yet to come.
func (b *book) inUse(now time.Time, a *account) bool {
	return !b.closing && !a.deleted && now.Sub(a.lastUsed) < idleAfter
}

// review enqueues the accounts that are in use or have something to give back, and lets those
// rest that have nothing at all.
func (b *book) review(now time.Time) {
	kept := b.active[:0]
	for _, a := range b.active {
		a.peak, a.lastPeak = a.held, a.peak
		if b.inUse(now, a) || !a.steady() || a.owesView && !a.quarantine.unreadable() {
			b.enqueue(a)
		}
		if a.queued || a.quarantine.suspect || a.holds > 0 || a.demand != (demand{}) {
			kept = append(kept, a)
			continue
		}
		a.rest()
		b.rules.dropIfUnused(a)
	}
	clear(b.active[len(kept):])
	b.active = kept
}

// checkThresholds raises the alerts that a budget is due.
func (b *book) checkThresholds(a *account) {
	if a.Unit != protocol.USD || a.most == 0 || a.deleted {
		return
	}
	for a.alerted < len(b.thresholds) {
		threshold := b.thresholds[a.alerted]
		if a.used < protocol.Amount(a.Unit, threshold*a.Max) {
			return
		}
		if !b.alert(alert{Alert: protocol.Alert{Name: a.Name, Period: a.period, Max: a.Max, Threshold: threshold}, status: a.status()}) {
			return
		}
		a.alerted++
	}
}

// shut refuses all further requests, and has every lease given back as soon as it can be.
func (b *book) shut() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closing = true
	b.serve(b.now())
}

// owes reports whether there is a hold, a lease, or anything else that the ledger has yet to hear of.
func (b *book) owes() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.link.unanswered != nil || b.link.replace ||
		slices.ContainsFunc(b.active, func(a *account) bool { return a.holds > 0 || !a.steady() })
}
