package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/price/internal/name"
)

// The most that a million tokens are believed to cost, in general and to embed. The list has
// entries that give the price of a thousand or a million tokens as that of one.
const (
	maxTokenRate     = 1000
	maxEmbeddingRate = 20
)

// liteLLMEntry is one model of LiteLLM's list.
type liteLLMEntry struct {
	Provider    string             `json:"litellm_provider"`
	Mode        string             `json:"mode"`
	Search      map[string]float64 `json:"search_context_cost_per_query"`
	SearchUnit  string             `json:"web_search_billing_unit"`
	Tiered      []liteLLMRange     `json:"tiered_pricing"`
	Multipliers struct {
		US   float64 `json:"us"`
		Fast float64 `json:"fast"`
	} `json:"provider_specific_entry"`

	// numbers has the entry's other prices and its output limit, by field.
	numbers map[string]float64
}

type liteLLMRange struct {
	Range     []float64 `json:"range"`
	Input     *float64  `json:"input_cost_per_token"`
	Output    *float64  `json:"output_cost_per_token"`
	CacheRead *float64  `json:"cache_read_input_token_cost"`
}

// parseLiteLLM reads LiteLLM's model_prices_and_context_window.json.
func parseLiteLLM(data []byte) (*Sheet, error) {
	list, err := decodeList[map[string]jsontext.Value](data)
	if err != nil {
		return nil, err
	}
	delete(list, "sample_spec")
	delete(list, "fallback_generalizations")

	s := &Sheet{}
	var variants []liteLLMVariant
	for _, key := range slices.Sorted(maps.Keys(list)) {
		row := &Row{Source: "litellm", Where: Where{Entry: key}}
		e, err := decodeLiteLLM(list[key])
		if err != nil {
			return nil, row.Where.Wrap(err)
		}
		provider := liteLLMProvider(e.Provider)
		section, model := s.Section(provider), name.Model(key)
		if prefix, rest, ok := strings.Cut(model, "/"); ok && liteLLMProvider(prefix) == provider {
			model = rest
		}
		row.Rates, row.Mode = e.rates(provider), e.Mode
		for key, value := range row.Rates {
			if err := checkNumber(key, value); err != nil {
				return nil, row.Where.Wrap(err)
			}
		}

		if variant, ok := cutVariant(provider, model); ok {
			variant.section, variant.row, variant.entry = section, row, e
			variants = append(variants, variant)
		} else if reason := unusable(row); reason != "" {
			s.Skipped = append(s.Skipped, key+": "+reason)
		} else {
			section.Claim(model, []*Row{row})
		}
	}
	for _, variant := range variants {
		if !variant.apply() {
			s.Skipped = append(s.Skipped, variant.row.Where.Entry+": a variant that no lookup can ask for")
		}
	}
	return s, nil
}

// liteLLMProvider returns the canonical provider for a name such as "vertex_ai-text-models".
func liteLLMProvider(provider string) string {
	if strings.HasSuffix(provider, "models") {
		provider, _, _ = strings.Cut(provider, "-")
	}
	return name.Provider(provider)
}

func decodeLiteLLM(value jsontext.Value) (*liteLLMEntry, error) {
	e := &liteLLMEntry{numbers: map[string]float64{}}
	var fields map[string]jsontext.Value
	repeats := jsontext.AllowDuplicateNames(true)
	if err := cmp.Or(json.Unmarshal(value, e, repeats), json.Unmarshal(value, &fields, repeats)); err != nil {
		return nil, err
	}
	if liteLLMProvider(e.Provider) == "" {
		return nil, errors.New("no litellm_provider")
	}
	delete(fields, "search_context_cost_per_query")
	for field, value := range fields {
		isNumber := strings.Contains(field, "cost") || strings.Contains(field, "uplift") || field == "max_output_tokens"
		// An object is a table of prices of a kind that is not read here.
		if !isNumber || value.Kind() == 'n' || value.Kind() == '{' {
			continue
		}
		var number float64
		if json.Unmarshal(value, &number) != nil {
			return nil, fmt.Errorf("%s is %s, not a number", field, value)
		}
		if err := checkNumber(field, number); err != nil {
			return nil, err
		}
		e.numbers[field] = number
	}
	return e, nil
}

// unusable says why a row cannot serve as a price, or returns "". Absent is not free.
func unusable(row *Row) string {
	_, hasInput := row.Rates["input"]
	_, hasOutput := row.Rates["output"]
	writesText := row.Mode == "chat" || row.Mode == "responses" || row.Mode == "completion"
	switch {
	case !row.Rates.hasBase():
		return "no price in a unit that is metered"
	case writesText && hasInput != hasOutput:
		return "no price for input, or none for output"
	case max(row.Rates["input"], row.Rates["output"]) > maxTokenRate,
		row.Mode == "embedding" && row.Rates["input"] > maxEmbeddingRate:
		return "too dear to be a price per token"
	}
	return ""
}

func (e *liteLLMEntry) rates(provider string) Rates {
	r := Rates{}
	e.addTokenRates(r)
	e.addUnitRates(r)
	e.addMultipliers(r)

	if fee := e.Search["search_context_size_medium"]; fee != 0 {
		switch {
		case provider == "perplexity":
			r["request"] = fee
		case e.SearchUnit == "per_prompt", e.SearchUnit == "" && isGemini(e.Provider):
			r["web_search_prompt"] = fee
		default:
			r["web_search"] = fee
		}
	}
	r.setNonZero("request", e.numbers["input_cost_per_request"])
	r.setNonZero("max_output", min(math.Trunc(e.numbers["max_output_tokens"]), math.MaxInt32))
	return r
}

func isGemini(provider string) bool {
	return provider == "gemini" || provider == "vertex_ai" || provider == "vertex_ai-language-models"
}

func (r Rates) setNonZero(key string, value float64) {
	if value != 0 {
		r[key] = value
	}
}

func perMillion(perUnit float64) float64 { return Round(perUnit*1e6, 12) }

// liteLLMTokenKey returns the key for a field that is a price per token, or "".
func liteLLMTokenKey(field string) string {
	switch field {
	case "input_cost_per_token", "input_cost_per_audio_token", "input_cost_per_image_token",
		"output_cost_per_token", "output_cost_per_audio_token", "output_cost_per_image_token":
		return strings.TrimSuffix(strings.Replace(field, "_cost_per", "", 1), "_token")
	case "output_cost_per_reasoning_token":
		return "reasoning"
	case "cache_read_input_token_cost":
		return "cache_read"
	case "cache_read_input_audio_token_cost":
		return "cache_read_audio"
	case "cache_creation_input_token_cost":
		return "cache_write"
	case "cache_creation_input_token_cost_above_1hr":
		return "cache_write_1h"
	}
	return ""
}

func (e *liteLLMEntry) addTokenRates(r Rates) {
	for field, value := range e.numbers {
		if key := liteLLMTokenKey(field); key != "" {
			r[key] = perMillion(value)
		} else if at := strings.LastIndex(field, "_above_"); at >= 0 {
			key := liteLLMTokenKey(field[:at])
			above, err := parseTokens(strings.TrimSuffix(field[at+len("_above_"):], "_tokens"))
			if err == nil && HasLongRate(key) {
				r.setNonZero(LongKey(key, above), perMillion(value))
			}
		}
	}
	for _, step := range e.Tiered {
		for key, value := range map[string]*float64{"input": step.Input, "output": step.Output, "cache_read": step.CacheRead} {
			if value == nil || len(step.Range) == 0 {
				continue
			}
			if above := step.Range[0]; above > 0 {
				key = LongKey(key, int64(min(above, math.MaxInt32)))
			}
			r[key] = perMillion(*value)
		}
	}
	if _, ok := r["output"]; !ok {
		r.setNonZero("output", r["output_image"])
	}
	if r["reasoning"] == r["output"] {
		delete(r, "reasoning")
	}
}

// addUnitRates adds prices by the image, minute, character or query. Beside token rates, the
// list often has the same price again in another unit, which must not be charged as well.
func (e *liteLLMEntry) addUnitRates(r Rates) {
	byToken := r.Charges()
	if e.makesImages() && (r["output"] == 0 || r["output_image"] > 0) {
		r.setNonZero("image", e.numbers["output_cost_per_image"])
	}
	if byToken {
		return
	}
	switch {
	case e.makesImages():
		r.setNonZero("image", e.imagePrice(1024, 1024))
	case e.Mode == "audio_transcription":
		// Some entries have the one rate twice, and others only as output.
		r.setNonZero("audio_minute", Round(60*cmp.Or(e.numbers["input_cost_per_second"], e.numbers["output_cost_per_second"]), 5))
	case e.Mode == "audio_speech":
		r.setNonZero("characters", perMillion(e.numbers["input_cost_per_character"]))
	case e.Mode == "rerank":
		r.setNonZero("search_unit", e.numbers["input_cost_per_query"])
	}
}

func (e *liteLLMEntry) makesImages() bool {
	return e.Mode == "image_generation" || e.Mode == "image_edit"
}

func (e *liteLLMEntry) imagePrice(width, height float64) float64 {
	return cmp.Or(e.numbers["output_cost_per_image"], e.numbers["input_cost_per_image"],
		math.Round(e.numbers["input_cost_per_pixel"]*width*height*1000)/1000)
}

func (e *liteLLMEntry) addMultipliers(r Rates) {
	for suffix, key := range map[string]string{"_flex": "tier.flex", "_priority": "tier.priority", "_batches": "tier.batch"} {
		r.setMultiplier(key, Rates{
			"input":  perMillion(e.numbers["input_cost_per_token"+suffix]),
			"output": perMillion(e.numbers["output_cost_per_token"+suffix]),
		})
	}
	r.setNonZero("fast", e.Multipliers.Fast)
	r.setNonZero("region.us", cmp.Or(e.Multipliers.US, e.numbers["regional_processing_uplift_multiplier_us"]))
	r.setNonZero("region.eu", e.numbers["regional_processing_uplift_multiplier_eu"])
}

// setMultiplier sets key to the ratio of other's rates to r's, if input and output agree on
// one. Where they do not, one of the numbers is a mistake.
func (r Rates) setMultiplier(key string, other Rates) bool {
	if r["input"] == 0 || other["input"] == 0 {
		return false
	}
	ratio := other["input"] / r["input"]
	if math.Abs(other["output"]-ratio*r["output"]) > 0.01*other["output"] {
		return false
	}
	ratio = Round(ratio, 12)
	if ratio != 1 {
		r[key] = ratio
	}
	return true
}
