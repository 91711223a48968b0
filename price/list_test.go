package price_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/price"
)

// listDate is the date of the built-in list.
var listDate = time.Date(2026, 8, 21, 12, 0, 0, 0, time.UTC)

const unpriced = -1

func load(t testing.TB, text string) *price.List {
	t.Helper()
	list, err := price.Load(strings.NewReader(text))
	require.NoError(t, err)
	return list
}

// assertInputCosts checks the cost of a million input tokens, for keys like "provider model".
func assertInputCosts(t *testing.T, list *price.List, at time.Time, want map[string]float64) {
	t.Helper()
	for key, cost := range want {
		provider, model, _ := strings.Cut(key, " ")
		got := float64(unpriced)
		if p, ok := list.LookupAt(provider, model, at); ok {
			got = 1000 * price.Cost(p, price.Usage{Input: 1000}).Input
		}
		assert.InDelta(t, cost, got, 1e-9, "%q at %v", key, at)
	}
}

func TestBuiltinKnowsTheUsualSpellings(t *testing.T) {
	const arn = "arn:aws:bedrock:us-east-1:123456789012:"
	assertInputCosts(t, price.Builtin(), listDate, map[string]float64{
		"OpenAI GPT-4o":                               2.5,
		"openai gpt-4o-2024-05-13":                    5,
		"openai gpt-4o-2031-01-31":                    2.5,
		"openai openai/gpt-4o":                        2.5,
		"openai ft:gpt-4o-mini-2024-07-18:acme::x":    0.3,
		"openai omni-moderation-latest":               0,
		"azure gpt-5-nano-2025-08-07":                 0.05,
		"Azure-OpenAI claude-haiku-4-5":               1,
		"anthropic claude-3-5-sonnet-20240620":        3,
		"anthropic claude-3-5-sonnet-latest":          3,
		"google models/gemini-2.5-flash":              0.3,
		"gemini gemini-2.5-pro-preview-05-06":         1.25,
		"vertex gemini-2.0-flash-001":                 0.1,
		"vertex google/gemini-2.5-flash":              0.3,
		"vertex_ai claude-sonnet-4-5@20250929":        3,
		"vertex claude-3-5-sonnet-v2@20241022":        3,
		"x-ai grok-4.3":                               1.25,
		"xai grok-4.3-20260101":                       1.25,
		"openrouter anthropic/claude-haiku-4.5":       1,
		"openrouter google/gemini-2.0-flash-exp:free": 0,
		"groq openai/gpt-oss-120b":                    0.15,

		"vertex projects/p/locations/global/publishers/google/models/gemini-2.5-pro": 1.25,

		"aws global.anthropic.claude-haiku-4-5-20251001-v1:0":      1,
		"bedrock eu.anthropic.claude-haiku-4-5-20251001-v1:0":      1.1,
		"bedrock ca.anthropic.claude-haiku-4-5-20251001-v1:0":      1.1,
		"bedrock anthropic.claude-haiku-4-5-20251001-v1:0":         1.1,
		"bedrock eu.anthropic.claude-opus-4-5-20251101-v1:0":       5.5,
		"bedrock us.amazon.nova-lite-v1:0":                         0.06,
		"bedrock eu.amazon.nova-lite-v1:0":                         0.078,
		"bedrock amazon.titan-embed-text-v2:0":                     0.02,
		"bedrock-mantle openai.gpt-5.5":                            5.5,
		"bedrock " + arn + "foundation-model/amazon.nova-pro-v1:0": 0.8,

		"bedrock " + arn + "inference-profile/us.anthropic.claude-3-7-sonnet-20250219-v1:0": 3,

		" gpt-4o":                         2.5,
		"default claude-sonnet-4-6":       3,
		"default models/gemini-2.5-flash": 0.3,
		"my-gateway openai/gpt-4o":        2.5,
		" us.amazon.nova-lite-v1:0":       0.06,
	})
}

func TestBuiltinNeverGuesses(t *testing.T) {
	want := map[string]float64{}
	for _, key := range []string{
		// Newer models, and others with a similar name.
		"openai gpt-5.9", "openai gpt-4o-ultra", "openai gpt-5-nano-2", "openai o3-2", "openai davinci-003", "openai my-gpt-4o",
		"anthropic claude-opus-4-9", "anthropic claude-opus-4-10", "anthropic claude-opus-5-1", "anthropic claude-sonnet-5-5-20270101",
		"vertex claude-sonnet-4-7@20270101", "vertex gemini-pro-latest", "gemini gemini-2.5-pro-max", "gemini tunedModels/gemini-2.5-pro",
		"mistral mistral-large-2701", "mistral ministral-3b-latest", "deepseek deepseek-chat-v5",
		"bedrock amazon.nova-pro-v2:0", "bedrock us.anthropic.claude-opus-5-1-v1:0", "bedrock global.openai.gpt-5.5",
		"bedrock arn:aws:bedrock:us-east-1:1:application-inference-profile/amazon.nova-pro-v1:0",
		"openrouter anthropic/claude-haiku-4.5:free",
		// Self-hosted models, whatever they are called.
		"ollama llama3", "ollama gpt-4o", "vllm openai/gpt-4o", "vllm-gpu2 claude-sonnet-4-6", "llama.cpp gpt-4o", "openai gpt-oss-120b",
		// Open weights, at a provider that could be anyone.
		" gpt-oss-120b", "default openai/gpt-oss-120b", "default deepseek-r1", " mistral-nemo", " gemma-3", " command-r", " llama-3.3-70b-versatile",
		// A known provider has its own prices or none.
		"groq gpt-4o", "heroku claude-3-7-sonnet", "anthropic gpt-4o", "default acme/gpt-4o",
		// Entries that are wrong or empty in their list.
		"wandb openai/gpt-oss-120b", "github_copilot gpt-4o", "openai container", "openai sample_spec",
		" ", "openai ", "openai *", "openai us.", "openai models/", "openai " + strings.Repeat("x", 300), strings.Repeat("x", 300) + " gpt-4o",
	} {
		want[key] = unpriced
	}
	assertInputCosts(t, price.Builtin(), listDate, want)
}

func TestBuiltinDetail(t *testing.T) {
	p, _ := price.Builtin().Lookup("openai", "o4-mini-2025-04-16")
	assert.Equal(t, "builtin@2026-08-21", p.Source)
	assert.EqualValues(t, 100_000, p.MaxOutput)
	assert.InDelta(t, 0.5, price.Cost(p, price.Usage{Tier: price.TierFlex}).Multiplier, 0, "a snapshot has its model's tiers")

	p, _ = price.Builtin().Lookup("openai", "gpt-5-nano")
	assert.NotContains(t, *p.Tiers, price.TierPriority, "LiteLLM has 50 times the input price here")

	p, _ = price.Builtin().Lookup("openai", "whisper-1")
	assert.Equal(t, price.Price{AudioMinute: 0.006, Source: "builtin-litellm@2026-08-01"}, p)

	for _, model := range []string{"anthropic.claude-sonnet-4-5-20250929-v1:0", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"} {
		p, _ = price.Builtin().Lookup("bedrock", model)
		assert.InDelta(t, 6.6, price.Cost(p, price.Usage{Input: 1_000_000}).Total, tolerance, model)
	}
}

func TestPricesFollowTheClock(t *testing.T) {
	list := load(t, `
m input=3 from=2026-09-01
m input=1
m input=0.5 hours=22:00-06:00
m input=2 hours=09:00-10:00 from=2026-09-01
late input=7 from=2026-09-01
`).Over(price.Builtin())
	for at, want := range map[string]map[string]float64{
		"2026-08-31T23:59:59Z":      {" m": 0.5, " late": unpriced, " claude-sonnet-5": 2, "vertex claude-sonnet-5@default": 2},
		"2026-09-01T00:00:00Z":      {" m": 3, " late": 7, " claude-sonnet-5": 3, "vertex claude-sonnet-5@default": 3},
		"2026-09-01T09:00:00Z":      {" m": 2},
		"2026-08-21T00:29:59Z":      {" m": 0.5, " deepseek-chat": 0.135},
		"2026-08-21T08:30:00+08:00": {" m": 0.5, " deepseek-chat": 0.27},
		"2026-08-21T06:00:00Z":      {" m": 1},
		"2026-08-21T16:30:00Z":      {" m": 1, " deepseek-chat": 0.135},
	} {
		instant, err := time.Parse(time.RFC3339, at)
		require.NoError(t, err)
		assertInputCosts(t, list, instant, want)
	}

	p, _ := load(t, "m input=1\nm input=2 from=2001-01-01\nm input=3 from=2999-01-01").Lookup("", "m")
	assert.InDelta(t, 2, p.Input, 0, "Lookup goes by the present")
}

func TestLayers(t *testing.T) {
	own := load(t, `
house input=9
[openai]
gpt-4o input=2
[azure]
markup=10%
prod -> gpt-4o
prod-eu -> gpt-5.4 region=eu
canary -> prod-eu
writer -> anthropic claude-haiku-4-5
typo -> gpt-4p
gpt-4o-mini -> gpt-4o-mini-2024-07-18
ping -> openai pong
[openai]
pong -> azure ping
[ollama]
* free
big input=0.25
[vllm]
* -> groq llama-3.3-70b-versatile
`)
	assertInputCosts(t, own, listDate, map[string]float64{"openai gpt-4o": 2, "openai gpt-5.4": unpriced, "azure prod": unpriced})

	list := own.Over(price.Builtin())
	assertInputCosts(t, list, listDate, map[string]float64{
		"openai gpt-4o-2024-08-06": 2, "default gpt-4o": 2, "openai gpt-4o-mini": 0.15, "openai gpt-5.4": 2.5,
		"azure gpt-4o": 2.75, "azure PROD": 2.75, "azure prod-eu": 3.025, "azure canary": 3.025, "azure writer": 1.1,
		"azure gpt-4o-mini": 0.165, "azure typo": unpriced, "openai prod": unpriced, "azure ping": unpriced,
		"ollama gpt-4o": 0, "ollama big": 0.25, "ollama house": 9, "azure house": 9.9, "vllm anything": 0.59,
	})

	reseller := load(t, "markup=100%\n[anthropic]\nmarkup=-50%").Over(list)
	assertInputCosts(t, reseller, listDate, map[string]float64{
		"openai gpt-4o": 4, "azure prod": 5.5, "anthropic claude-haiku-4-5": 0.5, " claude-haiku-4-5": 0.5, "openai nothing": unpriced,
	})
	assertInputCosts(t, price.Builtin(), listDate, map[string]float64{"azure gpt-4o": 2.5})
	assertInputCosts(t, price.Builtin().Over(load(t, "* input=100")), listDate, map[string]float64{" gpt-4o": 2.5, " nothing": 100})
	assertInputCosts(t, &price.List{}, listDate, map[string]float64{"openai gpt-4o": unpriced})
}

func TestLiveSwapsWholeLists(t *testing.T) {
	var live price.Live
	p, _ := live.Lookup("openai", "gpt-4o")
	assert.InDelta(t, 2.5, p.Input, 0)

	lists := []*price.List{load(t, "m input=1 output=1"), load(t, "m input=2 output=2")}
	live.Set(lists[0])
	var group sync.WaitGroup
	for _, list := range lists {
		group.Go(func() {
			for range 1000 {
				live.Set(list)
				p, ok := live.Lookup("", "m")
				assert.True(t, ok && p.Input == p.Output)
			}
		})
	}
	group.Wait()
	_, ok := live.Lookup("openai", "gpt-4o")
	assert.False(t, ok)
	live.Set(nil)
	_, ok = live.Lookup("openai", "gpt-4o")
	assert.True(t, ok)
}

// lookups are the cases that are timed, and that must not allocate.
var lookups = []struct{ name, provider, model string }{
	{"exact", "openai", "gpt-5.4"},
	{"suffix", "Anthropic", "claude-sonnet-4-6-20260217"},
	{"dated price", "anthropic", "claude-sonnet-5"},
	{"no provider", "default", "models/gemini-2.5-pro"},
	{"ARN", "bedrock", "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-3-7-sonnet-20250219-v1:0"},
	{"alias", "azure", "prod"},
	{"miss", "openai", "Some-Model-That-A-Client-Made-Up-2026-01-01"},
}

const overlay = "markup=5%\nhouse input=1\n[azure]\nprod -> gpt-5.4"

var typical = price.Usage{Input: 10_000, CacheRead: 8000, Output: 500, Reasoning: 200, Tier: price.TierFlex}

func TestPricingAllocatesNothing(t *testing.T) {
	list := load(t, overlay).Over(price.Builtin())
	for _, c := range lookups {
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			p, ok := list.Lookup(c.provider, c.model)
			if p.Validate() != nil || ok != (price.Cost(p, typical).Total > 0) || ok == (c.name == "miss") {
				t.Fail()
			}
		}), c.name)
	}
}

func BenchmarkLookupAndCost(b *testing.B) {
	for i, list := range []*price.List{price.Builtin(), load(b, overlay).Over(price.Builtin())} {
		for _, c := range lookups {
			b.Run([]string{"builtin/", "layered/"}[i]+c.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if p, ok := list.Lookup(c.provider, c.model); ok {
						price.Cost(p, typical)
					}
				}
			})
		}
	}
}

func BenchmarkCost(b *testing.B) {
	p, _ := price.Builtin().Lookup("openai", "gpt-5.4")
	for b.Loop() {
		price.Cost(p, typical)
	}
}

func BenchmarkValidate(b *testing.B) {
	p, _ := price.Builtin().Lookup("openai", "gpt-5.4")
	for b.Loop() {
		_ = p.Validate()
	}
}
