package limit_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/limit"
)

func TestThresholdsAreReportedOnceAPeriod(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		calls := make(chan string, 100)
		config := limit.Config{OnThreshold: func(s limit.Status, threshold float64) {
			calls <- fmt.Sprint(threshold, " of ", s.Max, " until ", s.Resets.Format("15:04"))
			panic("which is logged")
		}}
		hourly := limit.Limit{KeyID: "acme", Unit: limit.USD, Max: 1, Per: limit.Hour}
		proxies := []*proxy{f.newProxy(config, hourly, rate("acme", 10)), f.newProxy(config)}
		spend := func(usd float64) (reported []string) {
			for _, p := range proxies {
				p.serve("acme", usd/2)
			}
			time.Sleep(3 * time.Second)
			for len(calls) > 0 {
				reported = append(reported, <-calls)
			}
			return reported
		}
		assert.Empty(t, spend(0.7))
		assert.Equal(t, []string{"0.8 of 1 until 01:00"}, spend(0.1))
		assert.Equal(t, []string{"1 of 1 until 01:00"}, spend(0.2))
		assert.Empty(t, spend(0.2))
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"0.8 of 1 until 02:00"}, spend(0.9))
		hourly.Max = 2
		proxies[0].set(hourly)
		assert.Equal(t, []string{"0.8 of 2 until 02:00"}, spend(0.8))
	})
}

func TestThresholdIsNotRepeatedWhenMaxComesBack(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		var calls atomic.Int64
		p := f.newProxy(limit.Config{OnThreshold: func(limit.Status, float64) { calls.Add(1) }}, budget("acme", 1))
		require.Equal(t, admitted, p.serve("acme", 0.9))
		p.set(budget("acme", 100), budget("acme", 1))
		require.Equal(t, admitted, p.serve("acme", 0.01))
		require.NoError(t, p.Close(t.Context()))
		assert.EqualValues(t, 1, calls.Load())
	})
}

func TestThresholdIsReportedAfterAnOutage(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		var calls atomic.Int64
		config := limit.Config{OnThreshold: func(limit.Status, float64) { calls.Add(1) }}
		p, other := f.newProxy(config, budget("acme", 1)), f.newProxy(config)
		last := p.hold("acme", 0.4)
		time.Sleep(5 * time.Second)
		require.Equal(t, admitted, other.serve("acme", 0.5))
		time.Sleep(5 * time.Second)

		last.Settle(limit.Amount{USD: 0.4})
		p.link.cut.Store(true)
		time.Sleep(2 * time.Second)
		p.link.cut.Store(false)
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 1, calls.Load())
	})
}
