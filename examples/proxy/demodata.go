package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/usagestore"
)

// demoDays is a month, and the month before it to compare with.
const demoDays = 60

// workload is the made-up traffic of one key.
type workload struct {
	keyID, name, provider string
	models                []string
	perDay, input, output float64 // requests, and their usual tokens
	cached                float64 // the share of the input
	endUsers              int
}

var workloads = []workload{
	{"engineering/agents/review", "Code review agent", "anthropic", []string{"claude-sonnet-4-5", "claude-opus-4-5"}, 42, 110_000, 5200, 0.7, 0},
	{"engineering/agents/migrate", "Migration agent", "anthropic", []string{"claude-opus-4-5"}, 18, 120_000, 7000, 0.6, 0},
	{"engineering/ci", "Test triage", "openai", []string{"gpt-5", "gpt-5-mini"}, 30, 60_000, 3000, 0.3, 0},
	{"support/assistant", "Help center", "openai", []string{"gpt-4o", "gpt-5"}, 80, 32_000, 1400, 0.4, 40},
	{"support/summaries", "Ticket summaries", "anthropic", []string{"claude-haiku-4-5"}, 35, 28_000, 900, 0.1, 0},
	{"research/evals", "Nightly evals", "google", []string{"gemini-2.5-pro", "gemini-2.5-flash"}, 32, 100_000, 9000, 0.2, 0},
	{"research/lab", "Fine-tuning lab", "local", []string{"lab-8b"}, 6, 9000, 800, 0, 0},
	{"search/answers", "Search answers", "openai", []string{"gpt-4.1", "gpt-5-mini"}, 55, 36_000, 1100, 0.25, 90},
	{"marketing/copy", "Campaign drafts", "anthropic", []string{"claude-sonnet-4-5"}, 14, 20_000, 4200, 0.1, 0},
}

// demoBudgets are set so that the made-up usage has taken about the given share of each. Early
// in a period there is too little for that, and Max is the least that they are set to.
var demoBudgets = []struct {
	limit.Limit
	share float64
}{
	{limit.Limit{KeyID: "engineering", Unit: limit.USD, Max: 20, Per: limit.Month}, 0.86},
	{limit.Limit{KeyID: "engineering/agents", Model: "claude-opus-*", Unit: limit.USD, Max: 10, Per: limit.Month}, 0.7},
	{limit.Limit{KeyID: "support", Unit: limit.USD, Max: 10, Per: limit.Month}, 0.45},
	{limit.Limit{KeyID: "research", Unit: limit.Tokens, Max: 5e6, Per: limit.Week}, 0.3},
	{limit.Limit{KeyID: "marketing", Unit: limit.USD, Per: limit.Ever}, 1},
	{limit.Limit{KeyID: "search/answers", Unit: limit.Requests, Per: limit.Minute, Max: 600}, 0},
}

// useDemoDirectory keeps made-up usage and real usage apart. The function that it returns deletes
// the directory.
func useDemoDirectory() (remove func(), err error) {
	if *usageDSN+*tokenDSN+*upstreamURL+*routesFile != "" {
		return nil, errors.New("-demo-data cannot be used with a real database or upstream")
	}
	*dataDir, err = os.MkdirTemp("", "tollgate-demo-")
	return func() { _ = os.RemoveAll(*dataDir) }, err
}

// addDemoData makes up tokens, their usage, and limits.
func addDemoData(ctx context.Context, tokens tokenstore.Admin, usage usagestore.UsageStore, limiter *limit.Limiter) error {
	now, random := time.Now(), rand.New(rand.NewPCG(1, 2)) //nolint:gosec // nothing here is secret
	for i, w := range workloads {
		grant := tokenstore.Grant{KeyID: w.keyID, Name: w.name, Provider: w.provider, Models: w.models, Expires: now.AddDate(0, 0, 5+40*i)}
		if _, _, err := tokens.Issue(ctx, grant); err != nil {
			return err
		}
		for at := range w.times(now, random) {
			if _, err := usage.Store(ctx, w.event(at, random)); err != nil {
				return err
			}
		}
	}

	for _, budget := range demoBudgets {
		if err := limiter.Set(ctx, budget.Limit); err != nil {
			return err
		}
		if budget.share == 0 {
			continue
		}
		statuses, err := limiter.List(ctx, budget.KeyID) // its own comes first
		if err != nil {
			return err
		}
		budget.Max = roundDown(max(statuses[0].Used/budget.share, budget.Max))
		if err := limiter.Set(ctx, budget.Limit); err != nil {
			return err
		}
	}
	return nil
}

// roundDown keeps two digits of n.
func roundDown(n float64) float64 {
	unit := math.Pow10(int(math.Log10(n)) - 1)
	return math.Floor(n/unit) * unit
}

// times yields when the workload's requests end: mostly in office hours, and more as the weeks pass.
func (w workload) times(now time.Time, random *rand.Rand) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for ago := range demoDays {
			day := now.UTC().Truncate(24*time.Hour).AddDate(0, 0, -ago)
			requests := w.perDay * (1.3 - 0.5*float64(ago)/demoDays) * (0.8 + 0.4*random.Float64())
			if slices.Contains([]time.Weekday{time.Saturday, time.Sunday}, day.Weekday()) {
				requests *= 0.4
			}
			for range int(requests) {
				hour := math.Mod(24+13+4*random.NormFloat64(), 24)
				if at := day.Add(time.Duration(hour * float64(time.Hour))); at.Before(now) && !yield(at) {
					return
				}
			}
		}
	}
}

func (w workload) event(at time.Time, random *rand.Rand) usagestore.Event {
	about := func(n float64) int64 { return int64(n * (0.4 + 1.2*random.Float64())) }
	model := w.models[random.IntN(3)/2%len(w.models)]
	e := usagestore.Event{
		CreatedAt: at, APIKeyID: w.keyID, Provider: w.provider, Model: model,
		APIFormat: "openai", Endpoint: "/v1/chat/completions", DurationMS: about(300),
	}
	if w.endUsers > 0 {
		e.EndUser = fmt.Sprint("customer-", 1001+random.IntN(w.endUsers))
	}
	luck := random.Float64()
	if luck < 0.012 {
		e.StatusCode, e.ErrorType, e.ErrorMessage = http.StatusServiceUnavailable, "upstream_error", "The model is overloaded."
		return e
	}
	if luck > 0.985 {
		e.ErrorType = meter.UsageEstimated
	}

	used := price.Usage{Input: about(w.input), Output: about(w.output)}
	used.CacheRead = min(about(w.cached*float64(used.Input)), used.Input)
	e.StatusCode, e.OK, e.DurationMS = http.StatusOK, true, e.DurationMS+8*used.Output
	e.InputTokens, e.OutputTokens, e.TotalTokens, e.CachedTokens = used.Input, used.Output, used.Input+used.Output, &used.CacheRead
	if p, ok := price.Builtin().Lookup(w.provider, model); ok {
		bill := price.Cost(p, used)
		e.CostInputUSD, e.CostOutputUSD, e.CostCacheReadUSD, e.CostTotalUSD = bill.Input, bill.Output, &bill.CacheRead, bill.Total
		e.Pricing = p.Source
	}
	return e
}
