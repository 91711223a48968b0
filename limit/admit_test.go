package limit_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/limit"
)

func TestFirstRequestsInParallelKeepTheBudget(t *testing.T) {
	for _, n := range []int{1, 3, 10} {
		inFleet(t, func(t *testing.T, f *fleet) {
			f.proxy(budget("acme", 1))
			var proxies []*proxy
			for range n {
				proxies = append(proxies, f.proxy())
			}
			answers := burst(200, request("acme", 0.03), proxies...)
			assert.LessOrEqual(t, answers[admitted], 34)
			for proxies[0].serve("acme", 0.03) == admitted {
				answers[admitted]++
			}
			assert.Equal(t, 34, answers[admitted])
			assert.Equal(t, limit.Spent, proxies[0].serve("acme", 0.03))
		})
	}
}

func TestReplicasShareOneRate(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		busy, quiet := f.proxy(rate("acme", 100)), f.proxy()
		require.Equal(t, admitted, quiet.serve("acme", 0), "it now has a lease that it does not need")
		assert.Equal(t, map[limit.Reason]int{admitted: 99, limit.UsedUp: 201}, burst(300, request("acme", 0), busy))
		refusal := quiet.try(request("acme", 0))
		assert.Equal(t, limit.UsedUp, refusal.Reason)
		assert.Equal(t, time.Date(2000, 1, 1, 0, 1, 0, 0, time.UTC), refusal.Resets)

		time.Sleep(refusal.RetryAfter)
		assert.Equal(t, map[limit.Reason]int{admitted: 100, limit.UsedUp: 200}, burst(300, request("acme", 0), busy, quiet))
	})
}

func TestHugeHoldNeitherIsLockedOutNorLocksOut(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p, other := f.proxy(budget("acme", 1)), f.proxy()
		huge := p.hold("acme/alice", 2000)
		assert.Equal(t, admitted, p.serve("acme/bob", 0.1))
		assert.Equal(t, admitted, other.serve("acme/bob", 0.1))

		began := time.Now()
		refusal := other.try(request("acme/carol", 1e30))
		assert.Equal(t, &limit.Refusal{Reason: limit.Busy, Unit: limit.USD, RetryAfter: time.Second}, refusal, "one at a time")
		assert.InDelta(t, 3, time.Since(began).Seconds(), 0.2)

		time.AfterFunc(time.Second, func() { huge.Settle(limit.Amount{USD: 0.14}) })
		other.hold("acme/carol", 2000).Settle(limit.Amount{USD: 5})
		assert.Equal(t, limit.Spent, other.serve("acme/bob", 0.1))
		assert.Equal(t, []float64{5.34}, other.used("acme"))
	})
}

func TestProxiesTakeTurnsWithHugeHolds(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		greedy, other := f.proxy(budget("acme", 1)), f.proxy()
		for range 5 {
			go func() {
				for t.Context().Err() == nil {
					hold, _ := greedy.Admit(t.Context(), request("acme", 5))
					time.Sleep(50 * time.Millisecond)
					hold.Release()
				}
			}()
		}
		time.Sleep(time.Second)
		other.hold("acme", 5).Release()
		t.Cleanup(func() { time.Sleep(time.Second) })
	})
}

func TestRequestIsChargedToAllItsLimitsOnceOrToNone(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(rate("acme", 2), budget("acme/search", 10), budget("acme/search/alice", 1), budget("alice", 1), budget("acme2", 1))
		under := p.hold("acme/search/alice", 1)
		assert.Equal(t, limit.Busy, p.serve("acme/search/alice", 1))
		under.Settle(limit.Amount{USD: 1})
		assert.Equal(t, limit.Spent, p.serve("acme/search/alice", 1))
		assert.Equal(t, []float64{1, 1, 1}, p.used("acme/search/alice"), "refused requests use nothing up")

		assert.Equal(t, admitted, p.serve("acme/search/bob", 1), "the first request was counted once")
		assert.Equal(t, limit.UsedUp, p.serve("acme", 1))
		assert.Equal(t, []float64{0}, p.used("alice"))
		assert.Equal(t, []float64{0}, p.used("acme2"))
	})
}

func TestKeyAtItsLimitTakesNothingFromItsTeam(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p, other := f.proxy(budget("acme", 10), budget("acme/alice", 1)), f.proxy()
		defer p.hold("acme/alice", 1).Release()
		flood := make(chan map[limit.Reason]int)
		go func() { flood <- burst(1500, request("acme/alice", 1), p) }()
		time.Sleep(time.Second)
		assert.Equal(t, 1000, p.Stats().Waiting, "the others are refused at once")

		began := time.Now()
		assert.Equal(t, map[limit.Reason]int{admitted: 6}, burst(6, request("acme/bob", 1), other))
		assert.Less(t, time.Since(began), 1100*time.Millisecond)
		assert.Equal(t, map[limit.Reason]int{limit.Busy: 1500}, <-flood)
	})
}

func TestCrowdOfOneKeyLeavesRoomForItsTeam(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(budget("acme", 10))
		huge := p.hold("acme/alice", 100)
		flood := make(chan map[limit.Reason]int)
		go func() { flood <- burst(1100, request("acme/alice", 100), p) }()
		time.Sleep(time.Second)
		assert.Equal(t, admitted, p.serve("acme/bob", 2))
		assert.Equal(t, map[limit.Reason]int{admitted: 200}, burst(200, request("acme/bob", 0.01), p))

		time.AfterFunc(2*time.Second, huge.Release)
		p.hold("acme/bob", 100).Release()
		assert.Equal(t, map[limit.Reason]int{limit.Busy: 1100}, <-flood)
	})
}

func TestHoldEndsOnce(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(budget("acme", 1), rate("acme", 2))
		for range 5 {
			hold := p.hold("acme", 1)
			time.Sleep(1500 * time.Millisecond) // so that the ledger has counted it
			hold.Release()
			hold.Settle(limit.Amount{USD: 1})
		}
		hold := p.hold("acme", 1)
		hold.Settle(limit.Amount{USD: 0.25})
		hold.Release()
		p.hold("acme", 0.5).Settle(limit.Amount{USD: math.NaN(), Tokens: -1})
		assert.Equal(t, []float64{2, 0.25}, p.used("acme"))

		none := p.hold("unlimited", 1)
		assert.Nil(t, none)
		none.Settle(limit.Amount{USD: 1})
		none.Release()
		assert.False(t, p.Binds("unlimited"))
		assert.True(t, p.Binds("acme/x"))
	})
}

func TestClientThatHangsUpWhileWaitingHoldsNothing(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(budget("acme", 1))
		first := p.hold("acme", 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := p.Admit(ctx, request("acme", 1))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		first.Release()
		time.Sleep(3 * time.Second)
		stats := p.Stats()
		assert.Zero(t, stats.Holds+stats.Waiting+stats.Leases)
	})
}

func TestZeroAndFreeAndUnpriced(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(budget("blocked", 0), rate("muted", 0), budget("acme", 0.01), rate("counted", 5))
		for key, reason := range map[string]limit.Reason{"blocked": limit.Spent, "muted": limit.UsedUp} {
			refusal := p.try(request(key, 0))
			assert.Equal(t, reason, refusal.Reason)
			assert.Zero(t, refusal.RetryAfter, "waiting will not help")
		}

		unpriced := request("acme", 0)
		unpriced.Unpriced = true
		assert.Equal(t, limit.Unpriced, p.try(unpriced).Reason)
		unpriced.KeyID = "counted"
		assert.Equal(t, admitted, p.try(unpriced).Reason, "only money needs a price")

		require.Equal(t, admitted, p.serve("acme", 0.01))
		assert.Equal(t, limit.Spent, p.serve("acme", 1e-12))
		assert.Equal(t, admitted, p.serve("acme", 0), "a free model")
	})
}

func TestTokensBehaveLikeMoney(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(limit.Limit{KeyID: "acme", Unit: limit.Tokens, Max: 950, Per: limit.Hour})
		assert.Equal(t, map[limit.Reason]int{admitted: 10, limit.UsedUp: 40}, burst(50, request("acme", 0), p))
		assert.Equal(t, []float64{1000}, p.used("acme"))
	})
}

func TestModelLimitCannotBeDodged(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		on := func(model string) limit.Limit {
			return limit.Limit{KeyID: "acme", Model: model, Unit: limit.USD, Per: limit.Ever}
		}
		p := f.proxy(on("claude-opus-*"), on("llama3"), on("qwen:*"), on("phi:latest"), on("*latest"), on("host:5000/m:latest"))
		ask := func(model string, others ...limit.Model) limit.Reason {
			return p.try(limit.Request{KeyID: "acme", Model: limit.Model{Name: model}, Others: others}).Reason
		}
		for _, model := range []string{"claude-opus-5", "Claude-OPUS-5", "llama3", "llama3:latest", "qwen", "qwen:7b", "phi", "gpt-latest", "x:latest", "host:5000/m", "host:5000/m:latest"} {
			assert.Equal(t, limit.Spent, ask(model), model)
		}
		for _, model := range []string{"claude-haiku", "llama3:8b", "phi:mini", ""} {
			assert.Equal(t, admitted, ask(model), model)
		}
		assert.Equal(t, limit.OtherModel, ask("claude-haiku", limit.Model{Name: "x"}, limit.Model{Name: "claude-opus-5"}))
		assert.Equal(t, limit.OtherModel, p.try(limit.Request{KeyID: "acme", Indirect: true}).Reason)
	})
}

func TestRefusalTellsOnlyOfTheKeysOwnLimit(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(budget("acme", 12.5), rate("acme/alice", 1))
		require.Equal(t, admitted, p.serve("acme/alice", 12.5))
		assert.EqualError(t, p.try(request("acme", 1)), "this key's budget of $12.5 per month is spent; it resets at 2000-02-01T00:00:00Z")

		refusal := p.try(request("acme/alice", 1))
		assert.EqualError(t, refusal, "a shared budget is spent; it resets at 2000-02-01T00:00:00Z", "money comes before the rate")
		assert.Nil(t, refusal.Own)
		p.set(budget("", 0))
		assert.Nil(t, p.try(request("", 1)).Own, "the limit on all keys is nobody's own")
	})
}

func TestTightestIsOfTheKeysOwnLimits(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		daily := limit.Limit{KeyID: "acme/alice", Unit: limit.Requests, Max: 11, Per: limit.Day}
		p := f.proxy(rate("acme", 3), budget("acme", 5), rate("acme/alice", 10), daily)
		for _, want := range []limit.Limit{rate("acme/alice", 10), rate("acme/alice", 10), daily} {
			hold := p.hold("acme/alice", 1)
			tightest, _ := hold.Tightest(limit.Requests)
			assert.Equal(t, want, tightest.Limit)
			_, ok := hold.Tightest(limit.USD)
			assert.False(t, ok)
			hold.Settle(limit.Amount{})
			time.Sleep(31 * time.Second)
		}
	})
}

func TestWarmRequestAllocatesOnlyItsHold(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(budget("acme", 1e6), rate("acme/search", 1e6), budget("acme/search/alice", 1e6))
		r := request("acme/search/alice", 0.01)
		require.Equal(t, admitted, p.try(r).Reason)
		assert.InDelta(t, 1, testing.AllocsPerRun(1000, func() {
			hold, _ := p.Admit(t.Context(), r)
			hold.Settle(r.Worst)
		}), 0)
		assert.EqualValues(t, 1, p.Stats().Waited)
	})
}
