// Package limit holds requests to budgets and rate limits.
package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/calendar"
	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/internal/pattern"
)

// ErrNotFound is the error of deleting a limit that does not exist.
var ErrNotFound = errors.New("no such limit")

// Ledger keeps the limits, and what has been used of them.
type Ledger interface{ memory() *memoryLedger }

type memoryLedger struct {
	mu       sync.Mutex
	accounts []*account
}

func (m *memoryLedger) memory() *memoryLedger { return m }

// NewMemoryLedger returns a ledger for one process, which keeps nothing. It is for unit tests.
func NewMemoryLedger() Ledger { return &memoryLedger{} }

type account struct {
	Status
	zone     *time.Location
	held     float64
	oversize bool
}

func (a *account) roll() {
	if now := time.Now(); a.Per != Ever && !now.Before(a.Resets) {
		_, a.Resets = calendar.Unit(a.Per).Period(now, a.zone)
		a.Used = 0
	}
}

func (a *account) covers(m Model) bool {
	return a.Model == "" || pattern.Match(a.Model, m.Name) || m.Alias != "" && pattern.Match(a.Model, m.Alias)
}

func (a *account) is(l Limit) bool {
	return a.KeyID == l.KeyID && a.Model == l.Model && a.Unit == l.Unit && a.Per == l.Per
}

func (u Unit) of(amount Amount) float64 {
	switch u {
	case USD:
		return amount.USD
	case Tokens:
		return float64(amount.Tokens)
	default:
		return 1
	}
}

// Config configures a [Limiter].
type Config struct {
	// Ledger is required.
	Ledger Ledger
	// FailOpen admits requests when the ledger cannot tell whether they fit.
	FailOpen bool
	// Thresholds are shares of a budget, 0.8 and 1 by default. OnThreshold is called when spend
	// reaches one, once a period for the whole fleet.
	Thresholds  []float64
	OnThreshold func(status Status, threshold float64)
	// Logger hears of outages. Nil means [slog.Default].
	Logger *slog.Logger
}

// Limiter admits requests within their limits. It is safe for concurrent use.
type Limiter struct{ ledger *memoryLedger }

// New returns a limiter. Close it when you are done.
func New(config Config) (*Limiter, error) {
	if config.Ledger == nil {
		return nil, errors.New("limit: Config.Ledger is required")
	}
	return &Limiter{config.Ledger.memory()}, nil
}

// Set adds a limit, or replaces the one with the same KeyID, Model, Unit and Per.
func (l *Limiter) Set(_ context.Context, limit Limit) error {
	zone, err := time.LoadLocation(limit.Zone)
	switch {
	case err != nil:
		return fmt.Errorf("limit: Limit.Zone: %w", err)
	case !slices.Contains([]Unit{USD, Tokens, Requests}, limit.Unit):
		return fmt.Errorf("limit: Limit.Unit %q is not usd, tokens or requests", limit.Unit)
	case !slices.Contains([]Period{Minute, Hour, Day, Week, Month, Ever}, limit.Per):
		return fmt.Errorf("limit: Limit.Per %q is not minute, hour, day, week, month or ever", limit.Per)
	case limit.Max < 0 || math.IsNaN(limit.Max):
		return errors.New("limit: Limit.Max is negative")
	}
	m := l.ledger
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range m.accounts {
		if a.is(limit) {
			a.Limit, a.zone = limit, zone
			return nil
		}
	}
	m.accounts = append(m.accounts, &account{Status: Status{Limit: limit}, zone: zone})
	slices.SortStableFunc(m.accounts, func(a, b *account) int { return cmp.Compare(a.KeyID, b.KeyID) })
	return nil
}

// Delete removes the limit with the same KeyID, Model, Unit and Per, or fails with [ErrNotFound].
func (l *Limiter) Delete(_ context.Context, limit Limit) error {
	m := l.ledger
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.accounts, func(a *account) bool { return a.is(limit) })
	if i < 0 {
		return ErrNotFound
	}
	m.accounts = slices.Delete(m.accounts, i, i+1)
	return nil
}

// List returns the limits on the key id under and on those below it.
func (l *Limiter) List(_ context.Context, under string) ([]Status, error) {
	return l.statuses(func(key string) bool { return keytree.Under(key, under) }), nil
}

// Status returns every limit that binds keyID.
func (l *Limiter) Status(_ context.Context, keyID string) ([]Status, error) {
	return l.statuses(func(key string) bool { return keytree.Under(keyID, key) }), nil
}

func (l *Limiter) statuses(selects func(string) bool) (all []Status) {
	l.ledger.mu.Lock()
	defer l.ledger.mu.Unlock()
	for _, a := range l.ledger.accounts {
		if selects(a.KeyID) {
			a.roll()
			all = append(all, a.Status)
		}
	}
	return all
}

// Close gives the limiter's leases back.
func (*Limiter) Close(context.Context) error { return nil }

// Admit holds the worst case of a request under every limit that binds it, or under none. The
// hold is nil if no limit binds. An error is a [*Refusal], or the cause of the end of ctx.
func (l *Limiter) Admit(_ context.Context, request Request) (*Hold, error) {
	m := l.ledger
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &Hold{ledger: m, keyID: request.KeyID}
	for _, a := range m.accounts {
		if !keytree.Under(request.KeyID, a.KeyID) {
			continue
		}
		if !a.covers(request.Model) {
			if slices.ContainsFunc(request.Others, a.covers) {
				return nil, &Refusal{Reason: OtherModel, Unit: a.Unit}
			}
			continue
		}
		a.roll()
		p := part{account: a, amount: a.Unit.of(request.Worst)}
		p.oversize = p.amount > a.Max-a.Used-a.held
		refusal := Refusal{Unit: a.Unit}
		switch {
		case a.Unit == USD && request.Unpriced:
			refusal.Reason = Unpriced
		case a.Unit == USD && p.amount == 0 && a.Max > 0:
			p.oversize = false
		case a.Used >= a.Max:
			refusal.Reason = UsedUp
			if a.Unit == USD {
				refusal.Reason = Spent
			}
			if a.Max > 0 && a.Per != Ever {
				refusal.Resets, refusal.RetryAfter = a.Resets, time.Until(a.Resets)
			}
		case p.oversize && (a.oversize || a.Used+a.held >= a.Max):
			refusal.Reason, refusal.RetryAfter = Busy, time.Second
		}
		if refusal.Reason != "" {
			if status := a.Status; a.KeyID == request.KeyID {
				refusal.Own = &status
			}
			return nil, &refusal
		}
		h.parts = append(h.parts, p)
	}
	for _, p := range h.parts {
		switch {
		case p.account.Unit == Requests:
			p.account.Used++
		case p.oversize:
			p.account.oversize = true
		default:
			p.account.held += p.amount
		}
	}
	if h.parts == nil {
		return nil, nil
	}
	return h, nil
}

// Hold is what an admitted request has reserved. Its methods do nothing on nil.
type Hold struct {
	ledger *memoryLedger
	keyID  string
	parts  []part
	ended  bool
}

type part struct {
	account  *account
	amount   float64
	oversize bool
}

// Settle turns the hold into the request's real cost. Call it once the usage store has been
// given the request's event.
func (h *Hold) Settle(cost Amount) { h.end(cost, 0) }

// Release ends the hold of a request that never ran, which uses nothing up. After Settle it does
// nothing.
func (h *Hold) Release() { h.end(Amount{}, -1) }

func (h *Hold) end(cost Amount, requests float64) {
	if h == nil {
		return
	}
	h.ledger.mu.Lock()
	defer h.ledger.mu.Unlock()
	if h.ended {
		return
	}
	h.ended = true
	for _, p := range h.parts {
		a := p.account
		a.roll()
		switch {
		case a.Unit == Requests:
			a.Used = max(a.Used+requests, 0)
			continue
		case p.oversize:
			a.oversize = false
		default:
			a.held -= p.amount
		}
		a.Used += a.Unit.of(cost)
	}
}

// Tightest returns, of the limits in unit on the request's own key id, the one with the least
// left. It does no I/O.
func (h *Hold) Tightest(unit Unit) (tightest Status, ok bool) {
	if h == nil {
		return Status{}, false
	}
	h.ledger.mu.Lock()
	defer h.ledger.mu.Unlock()
	for _, p := range h.parts {
		if a := p.account; a.Unit == unit && a.KeyID == h.keyID && (!ok || a.Max-a.Used < tightest.Max-tightest.Used) {
			tightest, ok = a.Status, true
		}
	}
	return tightest, ok
}
