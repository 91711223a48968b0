package sample

import (
	"math"

	"github.com/tollgate/tollgate/meter"
)

// Amounts is what a request adds to counters. Config.Amend can put any number in an event, and
// a counter can neither go down nor recover from infinity. So these are finite and not negative.
type Amounts struct {
	Input, Output, CacheRead, CacheWrite, Reasoning int64 // tokens
	USD                                             float64
}

// AmountsOf returns the amounts of a request.
func AmountsOf(o *meter.Observation) Amounts {
	e := &o.Event
	a := Amounts{
		Input: count(&e.InputTokens), Output: count(&e.OutputTokens), Reasoning: count(&o.Usage.Reasoning),
		CacheRead: count(e.CachedTokens), CacheWrite: count(e.CacheWriteTokens),
	}
	if e.CostTotalUSD > 0 && !math.IsInf(e.CostTotalUSD, 1) {
		a.USD = e.CostTotalUSD
	}
	return a
}

func count(n *int64) int64 {
	if n == nil {
		return 0
	}
	return max(*n, 0)
}
