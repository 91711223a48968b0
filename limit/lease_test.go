package limit_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
)

func TestWarmKeyWaitsForNoRoundTrip(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(budget("acme", 1000), rate("acme/search", 100_000), budget("acme/search/alice", 200))
		for range 20_000 { // over two minutes
			hold := p.hold("acme/search/alice", 0.5)
			time.Sleep(7 * time.Millisecond)
			hold.Settle(limit.Amount{USD: 0.002})
		}
		assert.EqualValues(t, 1, p.Stats().Waited)
		assert.Less(t, p.Stats().RoundTrips, int64(200))
	})
}

func TestIdleKeysCostNothing(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		const keys = 1000
		p := f.proxy()
		for i := range keys {
			p.set(budget(fmt.Sprint("user/", i), 5))
		}
		before := p.Stats().RoundTrips
		for i := range keys {
			require.Equal(t, admitted, p.serve(fmt.Sprint("user/", i), 0.01))
			time.Sleep(50 * time.Millisecond)
		}
		assert.LessOrEqual(t, p.Stats().RoundTrips-before, int64(keys+1))

		time.Sleep(2 * time.Second)
		assert.Zero(t, p.Stats().Leases)
		before, probes := p.Stats().RoundTrips, p.link.probes.Load()
		time.Sleep(time.Minute)
		assert.InDelta(t, 60, p.Stats().RoundTrips-before, 1)
		assert.Equal(t, probes, p.link.probes.Load())
	})
}

func TestChangeBindsEverywhereWithinTwoSeconds(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		admin, p := f.proxy(), f.proxy()
		after := func(change func()) (last limit.Reason) {
			change()
			for range 20 { // which keeps its lease warm
				time.Sleep(99 * time.Millisecond)
				last = p.serve("acme", 0.01)
			}
			return last
		}
		assert.Equal(t, admitted, after(func() {}))
		assert.Equal(t, limit.Spent, after(func() { admin.set(budget("acme", 0.02)) }))
		assert.Equal(t, admitted, after(func() { admin.set(budget("acme", 102)) }))
		assert.Equal(t, limit.Spent, after(func() { admin.set(budget("acme", 0.1)) }))
		assert.Equal(t, admitted, after(func() { require.NoError(t, admin.Delete(t.Context(), budget("acme", 0))) }))
		assert.Zero(t, p.Stats().Limits)
	})
}

func TestLoweredLimitVoidsTheLease(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(budget("acme", 1000))
		under := p.hold("acme", 10)
		p.set(budget("acme", 5))
		assert.Equal(t, limit.Busy, p.serve("acme", 1))
		under.Settle(limit.Amount{USD: 3.5})
		assert.Equal(t, map[limit.Reason]int{admitted: 2, limit.Spent: 8}, burst(10, request("acme", 1), p))
	})
}

func TestPeriodBeginsAtLocalMidnight(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(limit.Limit{KeyID: "tokyo", Unit: limit.USD, Max: 1, Per: limit.Month, Zone: "Asia/Tokyo"})
		require.Equal(t, admitted, p.serve("tokyo", 1))
		refusal := p.try(request("tokyo", 1))
		assert.Equal(t, time.Date(2000, 1, 31, 15, 0, 0, 0, time.UTC), refusal.Resets)
		require.NoError(t, p.Close(t.Context())) // so no job runs at that time

		time.Sleep(refusal.RetryAfter - time.Second)
		p = f.proxy()
		assert.Equal(t, limit.Spent, p.serve("tokyo", 1))
		time.Sleep(time.Until(refusal.Resets))
		assert.Equal(t, []float64{0}, p.used("tokyo"))
		assert.Equal(t, admitted, p.serve("tokyo", 1))
	})
}

func TestHoldCountsAgainstThePeriodInWhichItEnds(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(limit.Limit{KeyID: "acme", Unit: limit.USD, Max: 1, Per: limit.Minute})
		long := p.hold("acme", 1)
		time.Sleep(10 * time.Minute)
		assert.Equal(t, limit.Busy, f.proxy().serve("acme", 0.5), "its lease is renewed")
		long.Settle(limit.Amount{USD: 1})
		assert.Equal(t, limit.Spent, p.serve("acme", 0.5))
	})
}

func TestOutage(t *testing.T) {
	for _, failOpen := range []bool{false, true} {
		inFleet(t, func(t *testing.T, f *fleet) {
			var log testserver.Log
			p := f.newProxy(limit.Config{FailOpen: failOpen, Logger: log.Logger()}, budget("warm", 100), budget("cold", 100), budget("spent", 1))
			require.Equal(t, admitted, p.serve("spent", 1))
			time.Sleep(5 * time.Second)
			require.Equal(t, admitted, p.serve("warm", 0.1))
			p.link.cut.Store(true)
			for range 35 {
				time.Sleep(time.Second)
				require.Equal(t, admitted, p.serve("warm", 0.1))
			}
			assert.Zero(t, p.Stats().FailedOpen)
			time.Sleep(5 * time.Second)

			beyond := map[bool]limit.Reason{false: limit.Unavailable, true: admitted}[failOpen]
			assert.Equal(t, beyond, p.serve("warm", 1))
			assert.Equal(t, beyond, p.serve("cold", 1))
			assert.Equal(t, limit.Spent, p.serve("spent", 1))
			assert.Equal(t, admitted, p.serve("unlimited", 1))
			assert.Equal(t, errCut.Error(), p.Stats().LastError)

			p.link.cut.Store(false)
			time.Sleep(time.Second)
			assert.True(t, p.Stats().Up)
			assert.Equal(t, []float64{map[bool]float64{false: 3.6, true: 4.6}[failOpen]}, p.used("warm"))
			assert.Equal(t, []int{1, 1}, []int{log.Count("unreachable"), log.Count("reachable again")})
		})
	}
}

func TestLeaseOfLostProxyComesBackAfterTheGrace(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		lost, other := f.proxy(budget("acme", 1)), f.proxy()
		require.NoError(t, other.Prepare(t.Context()))
		hold := lost.hold("acme", 1)
		lost.link.cut.Store(true)
		other.link.cut.Store(true)
		time.Sleep(time.Hour)
		other.link.cut.Store(false)
		time.Sleep(90 * time.Second)
		assert.Equal(t, limit.Busy, other.serve("acme", 0.1), "the outage was no part of the grace")
		time.Sleep(30 * time.Second)
		assert.Equal(t, admitted, other.serve("acme", 0.1))
		assert.Equal(t, []float64{0.1}, other.used("acme"), "a hold is not spend")

		lost.link.cut.Store(false)
		time.Sleep(3 * time.Second)
		assert.Equal(t, limit.Busy, other.serve("acme", 0.1), "a proxy that was only cut off claims again")
		hold.Release()
	})
}

func TestClose(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p, other := f.proxy(budget("acme", 1), rate("", 10_000)), f.proxy()
		for i := range 700 {
			p.set(budget(fmt.Sprint("user/", i), 5))
		}
		for i := range 700 {
			p.hold(fmt.Sprint("user/", i), 1).Settle(limit.Amount{})
		}
		hold := p.hold("acme", 1)
		time.AfterFunc(time.Second, func() { hold.Settle(limit.Amount{USD: 0.5}) })
		require.NoError(t, p.Close(t.Context()))
		assert.NoError(t, p.Close(t.Context()))
		assert.Zero(t, p.Stats().Leases)
		assert.Equal(t, limit.Unavailable, p.serve("acme", 0.1))
		assert.ErrorIs(t, p.Set(t.Context(), budget("acme", 2)), limit.ErrClosed)
		assert.Equal(t, []float64{701, 0.5}, other.used("acme"))

		other.hold("acme", 0.5)
		assert.ErrorContains(t, other.Close(t.Context()), "1 requests are under way")
		assert.Equal(t, limit.Busy, f.proxy().serve("acme", 0.1))
	})
}

func TestUncommittedCostEndsWithItsPeriod(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy(limit.Limit{KeyID: "acme", Unit: limit.Tokens, Max: 100, Per: limit.Minute})
		p.link.uncommitted.Store(true)
		require.Equal(t, admitted, p.serve("acme", 0))
		time.Sleep(2*time.Minute + time.Second)
		assert.Equal(t, admitted, f.proxy().serve("acme", 0))
	})
}

func TestReleaseMakesNoRoomInTheNextPeriod(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		time.Sleep(50*time.Second + time.Second/2) // so that no review falls on the turn of the minute
		p, other := f.proxy(rate("acme", 10)), f.proxy()
		var holds []*limit.Hold
		for range 5 {
			holds = append(holds, p.hold("acme", 0))
		}
		time.Sleep(time.Until(time.Date(2000, 1, 1, 0, 0, 59, 999e6, time.UTC)))
		for _, hold := range holds {
			hold.Release()
		}
		time.Sleep(2 * time.Millisecond)
		for range 10 {
			require.Equal(t, admitted, other.serve("acme", 0))
		}
		assert.Equal(t, limit.UsedUp, p.serve("acme", 0))
	})
}

func TestLimitThatCannotBeSummedIsNoOutage(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		var log testserver.Log
		p := f.newProxy(limit.Config{Logger: log.Logger()}, budget("bad", 1))
		for i := range 100 {
			p.set(budget(fmt.Sprint("user/", i), 1))
		}
		p.link.unreadable.Store(new("bad"))
		for range 10 {
			var clients sync.WaitGroup
			clients.Go(func() { assert.Equal(t, limit.Unavailable, p.serve("bad", 0.01)) })
			for i := range 100 {
				clients.Go(func() { assert.Equal(t, admitted, p.serve(fmt.Sprint("user/", i), 0.01)) })
			}
			clients.Wait()
			time.Sleep(3 * time.Second)
		}
		assert.Equal(t, []int{1, 0}, []int{log.Count("cannot be read"), log.Count("unreachable")})
		statuses, err := p.List(t.Context(), "")
		require.NoError(t, err)
		assert.Contains(t, statuses[0].Problem, "cannot be read")
		assert.Equal(t, limit.Status{Limit: budget("user/0", 1), Used: 0.1, Resets: statuses[0].Resets}, statuses[1])

		p.link.unreadable.Store(nil)
		for range 70 {
			time.Sleep(time.Second / 2)
			p.serve("bad", 0.01)
		}
		assert.Equal(t, admitted, p.serve("bad", 0.01))
	})
}
