package price_test

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/price"
)

const ownSample = `# Agreed in March.
source=contract

[acme]
small, tiny  input=1 output=2 cache_read=0 input@200k=3 input@100k=2 tier.flex=0.5 region.eu=1.2 max_output=8k
painter      image=0.04 image.hd=0.06 image.hd.512x512=0.08 image.512x512=0.02
`

const genAISample = `[{"id": "acme", "fallback_model_providers": ["base"], "models": [
  {"id": "m1", "match": {"or": [{"starts_with": "m1"}, {"equals": "First"}]}, "prices": [
    {"prices": {"input_mtok": 2, "output_mtok": 8}},
    {"constraint": {"start_date": "2026-06-01"}, "prices": {"web_searches_kcount": 10, "cache_audio_read_mtok": 0.5,
      "input_mtok": {"base": 1, "tiers": [{"start": 200000, "price": 2}]}, "output_mtok": 4}}]},
  {"id": "gift", "match": {"regex": "gift.*"}, "prices": {}}]},
 {"id": "base", "fallback_model_providers": ["deep"], "models": [{"id": "m2", "prices": {"input_mtok": 5}}]},
 {"id": "deep", "models": [{"id": "m3", "prices": {"input_mtok": 6}}]}]`

const liteLLMSample = `{"sample_spec": {"input_cost_per_token": "text"},
 "acme/M1": {"litellm_provider": "acme", "mode": "chat", "input_cost_per_token": 1e-06, "output_cost_per_token": 4e-06,
   "input_cost_per_token_flex": 5e-07, "output_cost_per_token_flex": 2e-06, "max_output_tokens": 8192.0,
   "cache_creation_input_token_cost_above_1hr_above_200k_tokens": 4e-06, "input_cost_per_character": 1e-07},
 "acme/steps": {"litellm_provider": "acme", "mode": "chat", "tiered_pricing": [
   {"range": [0, 32000.0], "input_cost_per_token": 1e-06, "output_cost_per_token": 2e-06},
   {"range": [32000.0, 64000], "input_cost_per_token": 3e-06, "output_cost_per_token": 4e-06}]},
 "acme/ear": {"litellm_provider": "acme", "mode": "audio_transcription", "input_cost_per_second": 0.0001, "output_cost_per_second": 0.0001},
 "acme/absent": {"litellm_provider": "acme", "mode": "chat"},
 "acme/dear": {"litellm_provider": "acme", "mode": "chat", "input_cost_per_token": 0.1, "output_cost_per_token": 0.1}}`

// assertPrices checks acme's prices as text. An empty one means that there is none.
func assertPrices(t *testing.T, list *price.List, source string, want map[string]string) {
	t.Helper()
	for model, text := range want {
		p, ok := list.LookupAt("acme", model, listDate)
		if assert.Equal(t, text != "", ok, model) && ok {
			assert.Equal(t, text, p.String())
			assert.Equal(t, source, p.Source)
		}
	}
}

func TestOwnFormat(t *testing.T) {
	want := price.Price{
		Input: 1, Output: 2, CacheRead: new(0.0), MaxOutput: 8000, Source: "contract",
		LongContext: &price.LongContext{Above: 100_000, Input: 2, Next: &price.LongContext{Above: 200_000, Input: 3}},
		Tiers:       &price.Tiers{"flex": 0.5}, Regions: &price.Regions{"eu": 1.2},
	}
	for name, text := range map[string]string{
		"plain":      ownSample,
		"Windows":    "\ufeff" + strings.ReplaceAll(ownSample, "\n", "\r\n"),
		"capitals":   strings.Replace(strings.ToUpper(ownSample), "CONTRACT", "contract", 1),
		"CR":         strings.ReplaceAll(ownSample, "\n", "\r"),
		"tabs":       strings.ReplaceAll(ownSample, " ", "\t"),
		"spaces":     strings.NewReplacer("=", " = ", ",", " ,", "[", "  [ ", "]", " ]").Replace(ownSample),
		"comments":   strings.ReplaceAll(ownSample, "\n", " # why\n\n"),
		"commas":     strings.ReplaceAll(ownSample, "input=1 output=2", "input=$1, output=$2,"),
		"no newline": strings.TrimSpace(ownSample),
	} {
		list := load(t, text)
		got, _ := list.Lookup("acme", "tiny")
		assert.Equal(t, want, got, name)

		painter, _ := list.Lookup("acme", "painter")
		for usage, each := range map[price.Usage]float64{
			{}: 0.04, {ImageQuality: "hd"}: 0.06, {ImageSize: "512x512"}: 0.02, {ImageSize: "512x512", ImageQuality: "hd"}: 0.08,
		} {
			usage.Images = 1
			assert.InDelta(t, each, price.Cost(painter, usage).Total, 0, name)
		}
	}
}

func TestGenAIPricesFormat(t *testing.T) {
	const m1 = "input=1 output=4 cache_read_audio=0.5 input@200000=2 web_search=0.01"
	assertPrices(t, load(t, "\ufeff"+genAISample), "genai-prices", map[string]string{
		"m1": m1, "first": m1, "m1-20260101": m1, "m1.5": "", "gift": "free", "gift2": "", "m2": "input=5", "m3": "",
	})
}

func TestLiteLLMFormat(t *testing.T) {
	list := load(t, liteLLMSample)
	assertPrices(t, list, "litellm", map[string]string{
		"m1":     "input=1 output=4 cache_write_1h@200000=4 max_output=8192 tier.flex=0.5",
		"steps":  "input=1 output=2 input@32000=3 output@32000=4",
		"ear":    "audio_minute=0.006",
		"absent": "", "dear": "",
	})
	assert.Equal(t, []string{"acme/absent: no price in a unit that is metered", "acme/dear: too dear to be a price per token"}, list.Skipped())
}

func TestThePublicListsLoad(t *testing.T) {
	for _, file := range []string{"genai-prices.json", "litellm-prices.json"} {
		list, err := price.LoadFile(testserver.Reference(t, "prices/"+file))
		require.NoError(t, err)
		assertInputCosts(t, list, listDate, map[string]float64{
			" gpt-4o": 2.5, "azure gpt-5.4": 2.5, "gemini models/gemini-2.5-pro": 1.25, "vertex claude-sonnet-4-5@20250929": 3,
			"aws us.anthropic.claude-sonnet-4-5-20250929-v1:0": 3.3, "xai grok-4.3": 1.25,
			"anthropic claude-opus-5-1": unpriced, "wandb openai/gpt-oss-120b": unpriced, "vllm gpt-4o": unpriced,
		})
	}
}

var badLists = map[string]string{
	" \n":                           "empty",
	"[]":                            "empty",
	"{}":                            "empty",
	"\n\nm input=-1":                "line 3: input is -1",
	"m input=NaN":                   "line 1: input is NaN",
	"m input=1 tier.flex=Inf":       "line 1: tier.flex is +Inf",
	"m input=1e999":                 `line 1: input: "1e999" is not a number`,
	"m input=2,5":                   `line 1: input: "2,5" is not a number`,
	"\nm input=1 outgoing=2":        `line 2: "outgoing" is no kind of price`,
	"m input=1 image@5=2":           `line 1: "image@5" is no kind of price`,
	"m input=1 input@lots=2":        `line 1: "lots" is not a number of tokens`,
	"m input=1 input=2":             "line 1: input is given twice",
	"m input=1\nM input=2":          "line 2: m is on line 1 already",
	"m 2.5 10":                      `line 1: "2.5" is not like input=2.5`,
	"m input=":                      `line 1: "input=" is not like`,
	"m":                             "line 1: no price",
	"m cache_read=1":                "line 1: no price",
	"m free input=1":                "line 1: a free model has no rates",
	"gpt-* input=1":                 `line 1: "gpt-*" is a pattern`,
	"m, input=1":                    `line 1: "input=1" is not a model's name`,
	"m ->":                          "line 1: -> takes a model",
	"m -> n input=1":                "line 1: an alias takes its model's rates",
	"m -> n\nn -> m":                "line 2: the alias n leads back to itself",
	"prod = gpt-4o":                 "an alias is NAME -> MODEL",
	"[openai":                       "line 1: \"[openai\" is not a heading",
	"markup=1.2":                    `line 1: markup "1.2" is not a percentage`,
	"markup=-100%":                  "line 1: markup",
	"markup=1%\nmarkup=2%":          "line 2: this section has a markup already",
	"m input=1 from=01/02/2026":     "line 1: from",
	"m input=1 hours=9-5":           "line 1: hours",
	"\xff\xfem\x00":                 "line 1: this is not UTF-8",
	"{\n\"m\": {},\n}":              "line 2:",
	"[{\n\n\"id\": \"a\", \"mod":    "line 3:",
	`{"m": {"Input": 2.5}}`:         `entry "m": no litellm_provider`,
	`[{"models": []}]`:              "entry 1: not a provider",
	`[{"id": "a", "models": [{}]}]`: `entry "a": model 1 has no id`,

	`{"m": {"litellm_provider": "a", "input_cost_per_token": -1}}`:               `entry "m": input_cost_per_token is -1`,
	`{"m": {"litellm_provider": "a", "input_cost_per_token": "1"}}`:              `entry "m": input_cost_per_token is "1", not a number`,
	`{"m": {"litellm_provider": "a", "provider_specific_entry": {"us": -1}}}`:    `entry "m": region.us is -1`,
	`[{"id": "a", "models": [{"id": "m"}]}]`:                                     `entry "a/m": prices is neither`,
	`[{"id": "a", "models": [{"id": "m", "prices": {"input_mtok": -1}}]}]`:       `entry "a/m": input_mtok: the price is -1`,
	`[{"id": "a", "models": [{"id": "m", "prices": {"input_mtok": null}}]}]`:     `entry "a/m": input_mtok: no number`,
	`[{"id": "a", "models": [{"id": "m", "prices": {"input_per_million": 1}}]}]`: `entry "a/m": no price in a known unit`,
}

func TestABadListSaysWhere(t *testing.T) {
	for text, want := range badLists {
		_, err := price.Load(strings.NewReader(text))
		assert.ErrorContains(t, err, want, text)
	}
	_, err := price.Load(iotest.ErrReader(fs.ErrClosed))
	assert.ErrorIs(t, err, fs.ErrClosed)
	_, err = price.LoadFile(filepath.Join(t.TempDir(), "missing"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func FuzzLoad(f *testing.F) {
	for _, text := range []string{ownSample, genAISample, liteLLMSample, overlay} {
		for _, model := range []string{"small", "m1-2026-01-01", "models/prod"} {
			f.Add(text, "acme", model)
		}
	}
	for text := range badLists {
		f.Add(text, "a", "m")
	}
	f.Fuzz(func(t *testing.T, text, provider, model string) {
		list, err := price.Load(strings.NewReader(text))
		if err != nil {
			require.Regexp(t, `line \d|entry |empty`, err.Error())
			return
		}
		p, _ := list.Over(price.Builtin()).Lookup(provider, model)
		require.NoError(t, p.Validate())
		require.NotContains(t, p.Source, " ")
	})
}
