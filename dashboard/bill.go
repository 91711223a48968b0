package dashboard

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/usagestore"
)

// bill says how the cost of a request came about.
type bill struct {
	// Lines add up to the total.
	Lines []billLine
	// Facts are what chose the rates, and Parts are amounts that the lines include.
	Facts, Parts []fact
}

type billLine struct {
	Label  string
	Tokens int64
	Cost   float64
}

// Rate is what a million of the line's tokens cost on average.
func (l billLine) Rate() string {
	if l.Tokens == 0 || l.Cost == 0 {
		return ""
	}
	return dollars(trimmed(l.Cost/float64(l.Tokens)*1e6, 2, 4))
}

type fact struct{ Label, Value string }

func newBill(e *usagestore.Event) (b bill) {
	cached, written := orZero(e.CachedTokens), orZero(e.CacheWriteTokens)
	rest := e.CostTotalUSD
	for _, line := range []billLine{
		{"Input", max(e.InputTokens-cached-written, 0), e.CostInputUSD},
		{"Cache reads", cached, orZero(e.CostCacheReadUSD)},
		{"Cache writes", written, orZero(e.CostCacheWriteUSD)},
		{"Output", e.OutputTokens, e.CostOutputUSD},
	} {
		if line.Tokens != 0 || line.Cost != 0 {
			b.Lines, rest = append(b.Lines, line), rest-line.Cost
		}
	}
	source := b.readPricing(e.Pricing)
	if math.Abs(rest) >= 1e-8 { // more than the rounding of the columns
		label := "Fees and other units"
		if source == "stated" {
			label = "As stated by the provider"
		}
		b.Lines = append(b.Lines, billLine{Label: label, Cost: rest})
	}
	for _, unit := range []struct {
		label string
		n     float64
	}{{"Seconds of audio", orZero(e.AudioSeconds)}, {"Documents", float64(orZero(e.Documents))}, {"Pages", float64(orZero(e.Pages))}} {
		if unit.n != 0 {
			b.Facts = append(b.Facts, fact{unit.label, trimmed(unit.n, 0, 2)})
		}
	}
	return b
}

func orZero[T int64 | float64](n *T) T {
	if n == nil {
		return 0
	}
	return *n
}

// The words of an event's Pricing, which docs/metering.md lists.
var (
	pricingSources = map[string]string{
		"custom": "The operator's own price", "stated": "The cost that the provider's answer states", "amended": "Set by the proxy",
	}
	pricingFacts = map[string]string{
		"model": "Priced as", "long_context": "Long-context rates", "tier": "Service tier", "fast": "Fast mode", "region": "Region",
		"multiplier": "Multiplier", "markup": "Markup", "refusal": "Free refusal", "characters": "Characters", "images": "Images",
	}
	pricingParts = map[string]string{
		"audio_in": "Audio input", "image_in": "Image input", "video_in": "Video input", "audio_out": "Audio output",
		"image_out": "Image output", "cache_write_1h": "One-hour cache writes", "web_search": "Web search", "file_search": "File search",
		"code_session": "Code session", "request": "Fee per request", "cost": "The provider's cost",
	}
)

const pricingText = `(?:"(?:[^"\\]|\\.)*"|[^\s="]*)` // quoted, or plain

var pricingWord = regexp.MustCompile(`(step:` + pricingText + `|[^\s=]+)(?:=(` + pricingText + `))?`)

// readPricing adds what an event's Pricing says, and returns its source. A word that a later version
// has added is shown as it is.
func (b *bill) readPricing(pricing string) (source string) {
	source, words, _ := strings.Cut(pricing, " ")
	if date, ok := strings.CutPrefix(source, "builtin@"); ok {
		b.Facts = append(b.Facts, fact{"Price", "The built-in list, as of " + date})
	} else if source != "" {
		b.Facts = append(b.Facts, fact{"Price", cmp.Or(pricingSources[source], source)})
	}
	for _, word := range pricingWord.FindAllStringSubmatch(words, -1) {
		name, value := word[1], unquote(word[2])
		part := pricingParts[name]
		if model, isStep := strings.CutPrefix(name, "step:"); isStep {
			part = "A step on " + unquote(model)
		}
		if usd, err := strconv.ParseFloat(cmp.Or(value, "0"), 64); part != "" && err == nil {
			b.Parts = append(b.Parts, fact{part, exactMoney(6, usd)})
		} else {
			b.Facts = append(b.Facts, fact{cmp.Or(pricingFacts[name], name), cmp.Or(value, "Yes")})
		}
	}
	return source
}

func unquote(text string) string {
	if plain, err := strconv.Unquote(text); err == nil {
		return plain
	}
	return text
}
