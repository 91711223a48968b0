package limit

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

func TestSlowClockTakesNoLeaseIntoAPeriodThatIsUsedUp(t *testing.T) {
	w := newWorld(t, 1, 2, 0)
	w.setLimits([]Limit{{Unit: Requests, Max: 100, Per: Minute}})
	slow, fast := w.proxies[0], w.proxies[1]
	fast.skew = 10 * time.Second
	untilNextMinute := w.now.Truncate(time.Minute).Add(time.Minute).Sub(w.now)
	send := func(p *proxy, n int, after time.Duration) {
		for range n {
			w.after(untilNextMinute+after, func() { p.request(&Request{Worst: Amount{USD: 1}}) })
		}
	}
	send(fast, 100, -9*time.Second)
	send(slow, 1, -900*time.Millisecond)
	send(slow, 10, time.Millisecond)
	w.run(2 * time.Minute)
	w.checkTotals()
	assert.Positive(t, w.refused[UsedUp])
}

func TestSlotIsNotUsedAgainBeforeOthersCanSeeItsCost(t *testing.T) {
	w := newWorld(t, 1, 1, 0)
	w.setLimits([]Limit{{Unit: USD, Max: 1, Per: Ever}})
	b := w.proxies[0].book
	exchange := func(beforeReply func()) {
		w.now = w.now.Add(pollInterval)
		x, _ := b.next()
		reply, err := w.ledger.Exchange(t.Context(), &x.Batch)
		require.NoError(t, err)
		beforeReply()
		b.succeed(x, reply)
	}
	_, first := b.admit(&Request{Worst: Amount{USD: 5}})
	_, second := b.admit(&Request{Worst: Amount{USD: 5}})
	exchange(func() {})
	exchange(func() {})
	exchange(func() { first.verdict.hold.Settle(Amount{USD: 0.6}) })
	assert.Nil(t, second.verdict.hold)
	exchange(func() {})
	assert.NotNil(t, second.verdict.hold)
}
