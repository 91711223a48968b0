// Package memory is a ledger in memory. It has no usage events to add up, so what a limit has
// used is what the limiters have charged to it.
package memory

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// Ledger implements [protocol.Ledger].
type Ledger struct {
	now func() time.Time

	mu      sync.Mutex
	rules   map[protocol.Name]protocol.Rule
	changes []protocol.Name // the version is one more than their number
	holders map[string]*holder
	used    map[protocol.Name]map[protocol.Period]int64
	alerts  map[protocol.Alert]string
}

type holder struct {
	seq     int64
	leases  map[protocol.Name]protocol.Lease
	expires time.Time
	// overdue is how much of the grace had passed at the time checked.
	overdue time.Duration
	checked time.Time
}

// New returns an empty ledger with the given clock.
func New(now func() time.Time) *Ledger {
	return &Ledger{
		now:     now,
		rules:   map[protocol.Name]protocol.Rule{},
		holders: map[string]*holder{},
		used:    map[protocol.Name]map[protocol.Period]int64{},
		alerts:  map[protocol.Alert]string{},
	}
}

// Put implements [protocol.Ledger].
func (l *Ledger) Put(_ context.Context, rule protocol.Rule) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rules[rule.Name] = rule
	l.changes = append(l.changes, rule.Name)
	return nil
}

// Remove implements [protocol.Ledger].
func (l *Ledger) Remove(_ context.Context, name protocol.Name) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, found := l.rules[name]
	delete(l.rules, name)
	l.changes = append(l.changes, name)
	return found, nil
}

// Rules implements [protocol.Ledger].
func (l *Ledger) Rules(_ context.Context, scope protocol.Scope) (rules []protocol.Rule, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, rule := range l.rules {
		key, root := rule.KeyID, scope.KeyID
		if scope.Above {
			key, root = root, key
		}
		if keytree.Under(key, root) {
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// Exchange implements [protocol.Ledger].
func (l *Ledger) Exchange(_ context.Context, batch *protocol.Batch) (*protocol.Reply, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	reply := &protocol.Reply{Version: int64(len(l.changes) + 1), Complete: batch.Version == protocol.AllRules}
	if batch.Write != nil {
		reply.Previous = l.write(batch.Holder, batch.Write)
	}
	for _, name := range l.changes[min(max(batch.Version, 1), reply.Version)-1:] {
		if rule, ok := l.rules[name]; ok {
			reply.Changed = append(reply.Changed, rule)
		} else {
			reply.Removed = append(reply.Removed, name)
		}
	}
	for _, probe := range batch.Probes {
		reply.Views = append(reply.Views, l.view(batch.Holder, probe))
	}
	return reply, nil
}

func (l *Ledger) write(id string, write *protocol.Write) (previous int64) {
	h := l.holders[id]
	if h == nil {
		h = &holder{leases: map[protocol.Name]protocol.Lease{}}
		l.holders[id] = h
	}
	h.expires = l.now().Add(protocol.Term)
	h.overdue, h.checked = 0, h.expires
	previous = h.seq
	if write.Seq <= previous {
		return previous
	}

	h.seq = write.Seq
	if write.Replace {
		clear(h.leases)
	}
	for _, claim := range write.Claims {
		h.leases[claim.Name] = claim.Lease
		if claim.Lease == (protocol.Lease{}) {
			delete(h.leases, claim.Name)
		}
	}
	for _, charge := range write.Charges {
		if l.used[charge.Name] == nil {
			l.used[charge.Name] = map[protocol.Period]int64{}
		}
		used := l.used[charge.Name]
		used[charge.Period] = min(used[charge.Period]+charge.Amount, protocol.Most)
	}
	return previous
}

func (l *Ledger) view(asker string, probe protocol.Probe) (view protocol.View) {
	for period, amount := range l.used[probe.Name] {
		view.Add(probe, period, amount)
	}
	for id, h := range l.holders {
		lease := h.leases[probe.Name]
		if !l.now().Before(h.expires) {
			lease.Wants = protocol.WantsNothing
		}
		if id != asker {
			view.Others = view.Others.Plus(lease)
		}
	}
	return view
}

// Sweep implements [protocol.Ledger].
func (l *Ledger) Sweep(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	forgotten := now.Add(-protocol.Retention)
	for id, h := range l.holders {
		if len(h.leases) > 0 && h.checked.Before(now) {
			h.overdue, h.checked = h.overdue+min(now.Sub(h.checked), protocol.SweepCredit), now
		}
		if h.overdue >= protocol.Grace || len(h.leases) == 0 && h.expires.Before(forgotten) {
			delete(l.holders, id)
		}
	}
	for _, used := range l.used {
		maps.DeleteFunc(used, func(period protocol.Period, _ int64) bool { return period.End < forgotten.Unix() })
	}
	maps.DeleteFunc(l.alerts, func(alert protocol.Alert, _ string) bool { return alert.End < forgotten.Unix() })
	return nil
}

// Announce implements [protocol.Ledger].
func (l *Ledger) Announce(_ context.Context, token string, alert protocol.Alert) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.alerts[alert] == "" {
		l.alerts[alert] = token
	}
	return l.alerts[alert] == token, nil
}

// Barrier implements [protocol.Ledger]. There are no events to wait for.
func (*Ledger) Barrier() func() bool { return func() bool { return true } }

// Flush implements [protocol.Ledger].
func (*Ledger) Flush(context.Context) {}
