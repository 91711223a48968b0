package limit

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// used returns what the requests have really used of a limit, in the period that holds at.
func (w *world) used(r rule, at time.Time) (sum int64) {
	period := r.periodAt(at)
	for _, call := range w.calls {
		if call.ran && call.in(r, period) {
			sum += call.cost.in(r.Unit)
		}
	}
	return sum
}

// checkTotals holds each period of each limit to Max, and one request that was admitted as oversize.
func (w *world) checkTotals() {
	for _, r := range w.rules {
		for at := w.start.Add(-time.Minute); at.Before(w.end.Add(5 * time.Minute)); at = at.Add(time.Minute) {
			require.LessOrEqual(w.t, w.used(r, at), r.most+w.excess[usage{r.Name, r.periodAt(at)}], "%+v at %v", r.Rule, at)
		}
	}
}

func (w *world) noteExcess(c *call) {
	for _, r := range w.rules {
		if u := (usage{r.Name, r.periodAt(c.ended)}); c.parts[r.Name].oversize {
			w.excess[u] = max(w.excess[u], c.cost.in(r.Unit))
		}
	}
}

// checkAdmission holds to the same bound what a period could still come to, if every hold and
// lease were used up. An oversize hold must be the only one, and the only excess.
func (w *world) checkAdmission(p *proxy, c *call) {
	for _, r := range w.rules {
		admitted, binds := c.parts[r.Name]
		if !binds {
			continue
		}
		u := usage{r.Name, admitted.account.period}
		bound, worst, oversize := r.most+w.excess[u], w.charged[u]-w.released[u], 0
		for _, other := range w.proxies {
			hasSlot := slices.ContainsFunc(other.running, func(c *call) bool { return c.parts[r.Name].oversize })
			if hasSlot {
				oversize++
			}
			if other.now().Unix() >= u.End { // it spends in a later period
				continue
			}
			if worst += other.reserved(r); hasSlot {
				bound = r.most
			}
		}
		if admitted.oversize {
			w.oversize++
		}
		if worst > bound || oversize > 1 {
			w.t.Fatalf("%+v at %v: %d of %d is within reach, beside %d oversize holds", r.Rule, p.now(), worst, bound, oversize)
		}
	}
}

// reserved returns what a proxy can spend without asking the ledger.
func (p *proxy) reserved(r rule) (sum int64) {
	if a := p.book.rules.find(r.Name); a != nil && !a.stale && p.now().Before(p.book.link.validUntil) {
		sum = max(a.free(), 0)
	}
	for _, running := range p.running {
		if r.Unit != protocol.Requests {
			sum += running.parts[r.Name].amount
		}
	}
	return sum
}

// checkAccounts fails if a proxy believes that more has been used than really has.
func (w *world) checkAccounts(p *proxy) {
	for _, a := range p.book.active {
		if charged := w.charged[usage{a.Name, a.period}]; a.used > charged {
			w.t.Fatalf("%+v at %v: %d is taken for used, and %d is", a.Rule, p.now(), a.used, charged)
		}
	}
}

// checkRefusal fails for a refusal that calls a limit exhausted when it is not.
func (w *world) checkRefusal(p *proxy, keyID string, refusal *Refusal) {
	w.refused[refusal.Reason]++
	if refusal.Reason != Spent && refusal.Reason != UsedUp {
		return
	}
	for _, r := range w.rules {
		// A request that is released later counts until then.
		if Unit(r.Unit) == refusal.Unit && keytree.Under(keyID, r.KeyID) && w.charged[usage{r.Name, r.periodAt(p.now())}] >= r.most {
			return
		}
	}
	w.t.Fatalf("%s at %v: %v, but none is", keyID, p.now(), refusal)
}

// quiesce ends the traffic and the faults, and checks that every lease then comes back.
func (w *world) quiesce() {
	w.calm = true
	w.run(maxOutage + protocol.Term + protocol.Grace + time.Minute)
	for _, r := range w.rules {
		reply, err := w.ledger.Exchange(w.t.Context(), &protocol.Batch{Probes: []protocol.Probe{{Name: r.Name}}})
		require.NoError(w.t, err)
		require.Zero(w.t, reply.Views[0].Others, "%+v", r.Rule)
	}
	for _, p := range w.proxies {
		require.Empty(w.t, p.book.active)
		require.Empty(w.t, p.book.waiters)
	}
}
