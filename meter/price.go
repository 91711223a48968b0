package meter

import (
	"cmp"

	"github.com/tollgate/tollgate/usagestore"
)

// Price is what a model costs, in US dollars.
type Price struct {
	// Input and Output are per million tokens.
	Input, Output float64
	// CacheRead and CacheWrite are per million tokens too. Nil means the input price.
	CacheRead, CacheWrite *float64
	// AudioMinute and Document are for models that are billed by the minute of
	// transcribed audio, or by the reranked document. They add to the input cost.
	AudioMinute, Document float64
}

// tokensPerSecondOfSpeech is about 150 words a minute.
const tokensPerSecondOfSpeech = 3.5

// price sets the costs of an event, if its model has a price.
func (m *Meter) price(e *usagestore.Event) bool {
	if m.config.Price == nil {
		return false
	}
	p, ok := m.config.Price(e.Provider, e.Model)
	if !ok && e.RequestedModel != e.Model {
		p, ok = m.config.Price(e.Provider, e.RequestedModel)
	}
	if !ok {
		return false
	}

	uncached := e.InputTokens
	cacheCost := func(tokens *int64, perMillion *float64) *float64 {
		if tokens == nil {
			return nil
		}
		uncached -= *tokens
		return new(cost(*tokens, *cmp.Or(perMillion, &p.Input)))
	}
	seconds := orZero(e.AudioSeconds)
	if e.AudioSeconds == nil && e.ErrorType == UsageEstimated { // a transcript as plain text must not be free
		seconds = float64(e.OutputTokens) / tokensPerSecondOfSpeech
	}
	e.CostCacheReadUSD = cacheCost(e.CachedTokens, p.CacheRead)
	e.CostCacheWriteUSD = cacheCost(e.CacheWriteTokens, p.CacheWrite)
	e.CostInputUSD = cost(max(uncached, 0), p.Input) +
		seconds/60*p.AudioMinute + float64(orZero(e.Documents))*p.Document
	e.CostOutputUSD = cost(e.OutputTokens, p.Output)
	e.CostTotalUSD = e.CostInputUSD + e.CostOutputUSD + orZero(e.CostCacheReadUSD) + orZero(e.CostCacheWriteUSD)
	return true
}

func cost(tokens int64, perMillion float64) float64 { return float64(tokens) * perMillion / 1e6 }

func orZero[N int64 | float64](n *N) N {
	if n == nil {
		return 0
	}
	return *n
}
