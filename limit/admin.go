package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// ErrNotFound is the error of deleting a limit that does not exist.
var ErrNotFound = errors.New("no such limit")

// listProbes is the number of limits whose use is read in one round trip.
const listProbes = 2000

// Set adds a limit, or replaces the one with the same KeyID, Model, Unit and Per. It binds on this
// limiter when Set returns, and on the others within two seconds. Unit, Per and Zone may be in any
// letter case, and "daily" is [Day].
func (l *Limiter) Set(ctx context.Context, limit Limit) error {
	rule, err := limit.validate()
	if err != nil {
		return fmt.Errorf("limit: %w", err)
	}
	return l.change(ctx, func() error { return l.ledger.Put(ctx, rule) })
}

// Delete removes the limit with the same KeyID, Model, Unit and Per, or fails with [ErrNotFound].
func (l *Limiter) Delete(ctx context.Context, limit Limit) error {
	name, err := limit.name()
	if err != nil {
		return fmt.Errorf("limit: %w", err)
	}
	return l.change(ctx, func() error {
		found, err := l.ledger.Remove(ctx, name)
		if err == nil && !found {
			return ErrNotFound
		}
		return err
	})
}

func (l *Limiter) change(ctx context.Context, write func() error) error {
	err := context.Cause(l.life)
	if err == nil {
		err = write()
	}
	if err != nil {
		return fmt.Errorf("limit: %w", err)
	}
	l.start()
	_ = l.sync(ctx) // the change has been made, and the next exchange that succeeds brings it
	return nil
}

// List returns the limits on the key id under and on those below it. The empty one has them all.
// They are sorted by KeyID, Model, Unit and Per. Like a report, List flushes the usage store first.
func (l *Limiter) List(ctx context.Context, under string) ([]Status, error) {
	return l.statuses(ctx, protocol.Scope{KeyID: cleanKeyID(under)})
}

// Status returns every limit that binds keyID: its own and those above it, sorted as by List. It is
// for operators: a client should not be shown the amounts of a limit above its own key id.
func (l *Limiter) Status(ctx context.Context, keyID string) ([]Status, error) {
	return l.statuses(ctx, protocol.Scope{KeyID: keyID, Above: true})
}

func (l *Limiter) statuses(ctx context.Context, scope protocol.Scope) ([]Status, error) {
	if err := checkText("the key id", scope.KeyID); err != nil {
		return nil, fmt.Errorf("limit: %w", err)
	}
	l.ledger.Flush(ctx)
	if l.book.owes() && l.book.outage() == nil {
		_ = l.sync(ctx) // so that this limiter's own requests are counted; a failure shows below
	}
	rules, err := l.ledger.Rules(ctx, scope)
	if err != nil {
		return nil, fmt.Errorf("limit: %w", err)
	}
	slices.SortFunc(rules, func(a, b protocol.Rule) int {
		return cmp.Or(cmp.Compare(a.KeyID, b.KeyID), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Per, b.Per))
	})

	list := listing{ledger: l.ledger, now: l.book.now(), statuses: make([]Status, 0, len(rules))}
	for chunk := range slices.Chunk(rules, listProbes) {
		if err := list.add(ctx, chunk); err != nil {
			return nil, fmt.Errorf("limit: %w", err)
		}
	}
	return list.statuses, nil
}

// listing gathers the statuses of limits.
type listing struct {
	ledger   protocol.Ledger
	now      time.Time
	statuses []Status
	failures int
}

// add reads what some limits have used. If the ledger turns that down, it goes by halves, so that a
// few limits which cannot be summed do not hide the others.
func (l *listing) add(ctx context.Context, stored []protocol.Rule) error {
	const maxFailures = 50
	rules, batch := make([]rule, len(stored)), protocol.Batch{Version: protocol.NoRules}
	for i := range stored {
		rules[i] = newRule(stored[i])
		batch.Probes = append(batch.Probes, protocol.Probe{Name: stored[i].Name, Period: rules[i].periodAt(l.now)})
	}
	reply, err := l.ledger.Exchange(ctx, &batch)
	if err == nil {
		for i, view := range reply.Views {
			l.statuses = append(l.statuses, rules[i].status(batch.Probes[i].Period, view.Used))
		}
		return nil
	}

	if l.failures++; l.failures > maxFailures || !errors.Is(err, protocol.ErrTurnedDown) {
		return err
	}
	if len(stored) == 1 {
		rules[0].problem = unreadable(err)
		l.statuses = append(l.statuses, rules[0].status(batch.Probes[0].Period, 0))
		return nil
	}
	if err := l.add(ctx, stored[:len(stored)/2]); err != nil {
		return err
	}
	return l.add(ctx, stored[len(stored)/2:])
}
