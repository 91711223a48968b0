package price_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/price"
)

func TestWorstTakesTheDearestRates(t *testing.T) {
	p := price.Price{
		Input: 3, Output: 15, CacheRead: new(0.3), CacheWrite: new(3.75), Fast: 2, Request: 0.5,
		LongContext: &price.LongContext{Above: 2e6, Input: 6, Output: 30},
		Tiers:       &price.Tiers{price.TierFlex: 0.5, price.TierPriority: 2}, Regions: &price.Regions{"*": 1.5},
	}
	for want, most := range map[float64]price.Usage{
		3*(3.75+15) + 0.5:  {Input: 1e6, Output: 1e6},
		3*(6+15) + 0.5:     {Input: 1e6, Output: 1e6, CacheWrite1h: 1},
		6*(3.75+15) + 0.5:  {Input: 1e6, Output: 1e6, Fast: true},
		3*(3*7.5+30) + 0.5: {Input: 3e6, Output: 1e6},
	} {
		assert.InDelta(t, want, price.Worst(p, most), 1e-9)
	}
	assert.Zero(t, price.Worst(price.Price{}, price.Usage{Input: 1e6, Output: 1e6, Images: 1, CacheWrite1h: 1}))
	assert.Zero(t, testing.AllocsPerRun(10, func() { price.Worst(p, price.Usage{Input: 3e6, Output: 1}) }))
}

func TestNoUsageWithinItsBoundsCostsMoreThanTheWorst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	rate := func() float64 { return float64(random.IntN(2)) * random.Float64() * 10 }
	optional := func() *float64 { return []*float64{nil, new(rate())}[random.IntN(2)] }
	upTo := func(n int64) int64 { return []int64{0, n, random.Int64N(n + 1)}[random.IntN(3)] }
	oneOf := func(names ...string) string { return names[random.IntN(len(names))] }

	for range 2000 {
		p := price.Price{
			Input: rate(), Output: rate(), CacheRead: optional(), CacheWrite: optional(), CacheWrite1h: optional(),
			InputAudio: optional(), InputImage: optional(), InputVideo: optional(),
			CacheReadAudio: optional(), CacheReadImage: optional(), CacheReadVideo: optional(),
			OutputAudio: optional(), OutputImage: optional(), Reasoning: optional(),
			LongContext: &price.LongContext{Above: upTo(2e6), Input: rate(), Output: rate(), CacheRead: optional(), CacheWrite: optional()},
			AudioMinute: rate() / 9, Document: rate() / 99, Characters: rate(), SearchUnit: rate() / 9,
			Image: rate() / 9, Images: &price.Images{{Quality: "hd", Each: rate() / 9}},
			WebSearch: rate() / 9, WebSearchPrompt: rate() / 9, FileSearch: rate() / 9, CodeSession: rate() / 9, Request: rate() / 9,
			Tiers: &price.Tiers{price.TierFlex: rate() / 5}, Regions: &price.Regions{"eu": rate() / 5, "*": rate() / 5},
			Region: oneOf("", "eu"), Fast: rate() / 5, Markup: rate(),
		}
		most := price.Usage{
			Input: 1e6, Output: upTo(1e6), CacheWrite1h: upTo(1) * 1e6, AudioSeconds: float64(upTo(60)), Documents: upTo(9), SearchUnits: 1,
			Characters: upTo(1e5), Images: upTo(2), WebSearches: upTo(2), FileSearches: upTo(2), CodeSessions: upTo(2), Fast: upTo(1) == 1,
		}
		worst := price.Worst(p, most)
		for range 20 {
			u := price.Usage{
				Input: upTo(most.Input), Output: upTo(most.Output), CacheRead: upTo(1e6), CacheWrite: upTo(1e6), CacheWrite1h: upTo(most.CacheWrite1h),
				InputAudio: upTo(1e6), InputImage: upTo(1e6), InputVideo: upTo(1e6),
				CacheReadAudio: upTo(1e6), CacheReadImage: upTo(1e6), CacheReadVideo: upTo(1e6),
				OutputAudio: upTo(1e6), OutputImage: upTo(1e6), Reasoning: upTo(1e6),
				AudioSeconds: most.AudioSeconds, Documents: most.Documents, SearchUnits: upTo(1), Characters: upTo(most.Characters),
				Images: upTo(most.Images), ImageQuality: oneOf("", "hd"), WebSearches: upTo(most.WebSearches),
				FileSearches: most.FileSearches, CodeSessions: most.CodeSessions,
				Tier: price.Tier(oneOf("", "flex")), Region: oneOf("", "global", "eu", "us"), Fast: most.Fast && upTo(1) == 1,
			}
			if cost := price.Cost(p, u).Total; cost > worst*(1+1e-12) {
				require.Failf(t, "the worst case is too low", "%v > %v\n%v\n%+v", cost, worst, p, u)
			}
		}
	}
}
