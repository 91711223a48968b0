package limit

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

var simulatedKeys = []string{"acme/search/alice", "acme/search/bob", "acme/ads", "other"}

// nestedLimits are tight enough that each of them is reached in some runs.
func nestedLimits(w *world) []Limit {
	per := func() Period { return []Period{Minute, Minute, Hour, Ever}[w.rand.IntN(4)] }
	upTo := func(n int) float64 { return float64(1 + w.rand.IntN(n)) }
	return []Limit{
		{KeyID: "", Unit: Requests, Max: upTo(600), Per: Minute},
		{KeyID: "acme", Unit: USD, Max: upTo(60), Per: per()},
		{KeyID: "acme/search", Unit: Tokens, Max: 1000 * upTo(40), Per: per()},
		{KeyID: "acme/search/alice", Unit: USD, Max: upTo(20) / 4, Per: per()},
		{KeyID: "acme/search/bob", Unit: Requests, Max: upTo(50), Per: Minute},
	}
}

func TestSimulatedFleetKeepsItsLimits(t *testing.T) {
	var spent, oversize, unavailable int64
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed, 2+int(seed%4), 20*time.Second)
			w.setLimits(nestedLimits(w))
			for i := range w.proxies {
				w.traffic(i, time.Duration(50+w.rand.IntN(2000))*time.Millisecond, simulatedKeys)
			}
			w.injectFaults()
			w.run(6 * time.Minute)
			w.quiesce()
			w.checkTotals()
			spent, oversize, unavailable = spent+w.refused[Spent], oversize+w.oversize, unavailable+w.refused[Unavailable]
		})
	}
	assert.Positive(t, min(spent, oversize, unavailable), "the runs must reach the hard cases")
}

func TestSimulatedFleetUsesItsLimitsUp(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed, 2+int(seed%6), 0)
			rate := Limit{KeyID: "acme", Unit: Requests, Max: float64(1 + w.rand.IntN(300)), Per: Minute}
			budget := Limit{KeyID: "other", Unit: USD, Max: float64(1 + w.rand.IntN(5)), Per: Ever}
			w.setLimits([]Limit{rate, budget})
			w.traffic(0, 50*time.Millisecond, simulatedKeys)
			for i := 1; i < len(w.proxies); i++ { // each keeps a lease that it hardly uses
				w.traffic(i, 2*time.Second, simulatedKeys)
			}
			w.run(3 * time.Minute)
			w.quiesce()
			w.checkTotals()

			wholeMinute := w.start.Add(90 * time.Second)
			assert.GreaterOrEqual(t, float64(w.used(w.rules[0], wholeMinute)), 0.98*rate.Max)
			assert.GreaterOrEqual(t, w.used(w.rules[1], wholeMinute), w.rules[1].most)
			assert.Zero(t, w.refused[Unavailable])
		})
	}
}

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
			excess, period := int64(0), r.periodAt(at)
			for _, call := range w.calls {
				if call.oversize[r.Name] && call.in(r, period) {
					excess = max(excess, call.cost.in(r.Unit))
				}
			}
			require.LessOrEqual(w.t, w.used(r, at), r.most+excess, "%+v at %v", r.Rule, at)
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
