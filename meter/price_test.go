package meter_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

const thousandTokens = `{"model":"served","usage":{"prompt_tokens":1000}}`

func pricing(prices map[string]meter.Price) func(provider, model string) (meter.Price, bool) {
	return func(provider, model string) (meter.Price, bool) {
		price, ok := prices[provider+"/"+model]
		return price, ok
	}
}

func TestTheHookAndTheHandlerSayWhatToPrice(t *testing.T) {
	c := newChain(t, meter.Config{
		Price: pricing(map[string]meter.Price{"azure/gpt-4o": {Input: 2}, "azure/served": {Input: 100}, "backup/served": {Input: 5}}),
		Attribute: func(r *http.Request, a *meter.Attribution) {
			assert.Equal(t, meter.Attribution{KeyID: "k", Provider: "p", RequestedModel: "A"}, *a)
			a.KeyID, a.Provider, a.Model = a.KeyID+"/"+r.Host, "azure", "gpt-4o"
		},
	})
	c.serve(post(chat, plainRequest), answering(jsonType, thousandTokens))
	c.serve(post(chat, plainRequest), func(w http.ResponseWriter, r *http.Request) {
		meter.Reprice(r.Context(), "backup", "")
		answering(jsonType, thousandTokens)(w, r)
	})
	for i, want := range []usagestore.Event{
		{APIKeyID: "k/example.com", Provider: "azure", Model: "served", CostTotalUSD: 0.002, Pricing: "custom model=gpt-4o"},
		{APIKeyID: "k/example.com", Provider: "backup", Model: "served", CostTotalUSD: 0.005, Pricing: "custom"},
	} {
		e := c.events[i]
		assert.Equal(t, want, usagestore.Event{APIKeyID: e.APIKeyID, Provider: e.Provider, Model: e.Model, CostTotalUSD: e.CostTotalUSD, Pricing: e.Pricing})
	}
	meter.Reprice(t.Context(), "outside", "a request")
}

func TestPricingTellsFreeFromUnpriced(t *testing.T) {
	const gpt = `{"model":"gpt-4o","usage":{"prompt_tokens":1000}}`
	const stated = `{"model":"served","usage":{"prompt_tokens":1000,"cost":0.5}}`
	listed := pricing(map[string]meter.Price{"p/served": {Input: 1, Markup: 1.2, Source: "list"}})
	for name, c := range map[string]struct {
		config          meter.Config
		answer, pricing string
		cost            float64
	}{
		"free":                         {config: meter.Config{Price: pricing(map[string]meter.Price{"p/served": {}})}, answer: thousandTokens, pricing: "custom"},
		"unpriced":                     {answer: thousandTokens},
		"built in":                     {answer: gpt, pricing: "builtin@2026-08-21", cost: 0.0025},
		"not built in beside a Price":  {config: meter.Config{Price: pricing(nil)}, answer: gpt},
		"listed":                       {config: meter.Config{ListPrice: listed}, answer: thousandTokens, pricing: "list markup=1.2", cost: 0.0012},
		"stated, with a list's markup": {config: meter.Config{ListPrice: listed}, answer: stated, pricing: "stated cost=0.5 markup=1.2", cost: 0.6},
		"amended": {
			config: meter.Config{Amend: func(_ *http.Request, e *usagestore.Event) { e.CostTotalUSD = 7 }}, answer: thousandTokens, pricing: "amended", cost: 7,
		},
		"a name that would pass for more": {
			config: meter.Config{
				Price:     func(string, string) (meter.Price, bool) { return meter.Price{}, true },
				Attribute: func(_ *http.Request, a *meter.Attribution) { a.Model = "x tier=flex" },
			},
			answer: thousandTokens, pricing: `custom model="x tier=flex"`,
		},
	} {
		chain := newChain(t, c.config)
		chain.serve(post(chat, plainRequest), answering(jsonType, c.answer))
		assert.Equal(t, c.pricing, chain.only(t).Pricing, name)
		assert.InDelta(t, c.cost, chain.only(t).CostTotalUSD, 1e-12, name)
		assert.Equal(t, c.pricing == "", chain.meter.Stats().Unpriced == 1, name)
	}
}

func TestAnInvalidPriceIsAnErrorAndNoCost(t *testing.T) {
	for _, rate := range []float64{-1, math.NaN(), math.Inf(1)} {
		var log testserver.Log
		c := newChain(t, meter.Config{Logger: log.Logger(), Price: pricing(map[string]meter.Price{"p/served": {Input: rate}})})
		c.serve(post(chat, plainRequest), answering(jsonType, thousandTokens))
		assert.Zero(t, c.only(t).CostTotalUSD)
		assert.Empty(t, c.only(t).Pricing)
		assert.Equal(t, 1, log.Count(`level=ERROR msg="meter: a price is invalid`))
	}
}

func TestTheReportsCostIsTheSumOfItsRows(t *testing.T) {
	const requests = 3000
	store, err := dbi.New(dbi.Config{Path: filepath.Join(t.TempDir(), "usage.sqlite"), FlushInterval: time.Hour, WriteTimeout: 5 * time.Minute})
	require.NoError(t, err)
	defer store.Close(t.Context())
	random, month := rand.New(rand.NewPCG(1, 2)), time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)
	m, err := meter.New(meter.Config{Store: store, Amend: func(_ *http.Request, e *usagestore.Event) {
		e.APIKeyID, e.CreatedAt = "alice", month.Add(time.Duration(random.Int64N(int64(30*24*time.Hour))))
	}})
	require.NoError(t, err)
	for i := range requests {
		model := []string{"gpt-4o-mini", "gpt-5.4", "claude-sonnet-4-6"}[i%3]
		answer := fmt.Sprintf(`{"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, 1+random.IntN(1<<(i%20)), 1+random.IntN(500))
		m.Middleware(answering(jsonType, answer)).ServeHTTP(httptest.NewRecorder(), post(chat, `{"model":"`+model+`"}`))
	}

	report, err := store.Report(t.Context(), usagestore.Filter{Since: month, Until: month.AddDate(0, 1, 0), Limit: requests})
	require.NoError(t, err)
	require.Len(t, report.Recent, requests)
	var sum float64
	for _, row := range report.Recent {
		require.Positive(t, row.CostTotalUSD)
		sum += row.CostTotalUSD
	}
	assert.InDelta(t, sum, report.Totals.TotalCostUSD, 1e-9)
}
