package price

import (
	"fmt"
	"math"
)

// Price is what a model costs, in US dollars. The zero Price is free.
//
// A Price from a [List] shares what its pointers point to with the list. To change such
// a field, give it a new pointer.
type Price struct {
	// Input and Output are per million tokens.
	Input, Output float64
	// CacheRead and CacheWrite are per million tokens too. Nil means the input price.
	CacheRead, CacheWrite *float64
	// AudioMinute and Document are for models that are billed by the minute of
	// transcribed audio, or by the reranked document. They add to the input cost.
	AudioMinute, Document float64

	// CacheWrite1h is per million tokens written to the cache for an hour. Nil means twice
	// the input price, or CacheWrite if that is more.
	CacheWrite1h *float64 `json:",omitempty"`
	// InputAudio, InputImage and InputVideo are per million tokens. Nil means Input.
	InputAudio, InputImage, InputVideo *float64 `json:",omitempty"`
	// CacheReadAudio, CacheReadImage and CacheReadVideo are per million tokens. Nil means
	// CacheRead, or without that the price of the same tokens uncached.
	CacheReadAudio, CacheReadImage, CacheReadVideo *float64 `json:",omitempty"`
	// OutputAudio, OutputImage and Reasoning are per million tokens. Nil means Output.
	OutputAudio, OutputImage, Reasoning *float64 `json:",omitempty"`
	// LongContext has the token prices for long inputs.
	LongContext *LongContext `json:",omitempty"`

	// Characters is per million characters of input, and SearchUnit per rerank query of up
	// to 100 documents. They apply where neither tokens nor documents are charged for.
	Characters, SearchUnit float64 `json:",omitzero"`
	// Image is per generated image, unless Images has a price for its size and quality.
	Image  float64 `json:",omitzero"`
	Images *Images `json:",omitempty"`

	// WebSearch, FileSearch and CodeSession are fees for each use of a provider's tool.
	WebSearch, FileSearch, CodeSession float64 `json:",omitzero"`
	// WebSearchPrompt replaces WebSearch with one fee, however many searches a prompt ran.
	WebSearchPrompt float64 `json:",omitzero"`
	// Request is a fee for each request that used any tokens.
	Request float64 `json:",omitzero"`

	// Tiers, Regions and Fast multiply everything but fees, and stack. A Fast of 0 means 1.
	Tiers   *Tiers   `json:",omitempty"`
	Regions *Regions `json:",omitempty"`
	Fast    float64  `json:",omitzero"`
	// Region is the residency to assume when the usage names none, as for a deployment
	// that is bound to one.
	Region string `json:",omitempty"`
	// Markup multiplies the whole bill: 1.2 adds 20%, and 0.9 takes 10% off. 0 means 1.
	Markup float64 `json:",omitzero"`

	// Source says where the price came from, in brief and without spaces, such as
	// "builtin@2026-08-21". It is empty for a literal.
	Source string `json:",omitempty"`
	// MaxOutput is the most tokens that the model writes in one answer, or 0 if unknown.
	MaxOutput int64 `json:",omitzero"`
}

// LongContext holds the prices of every token of a request whose input, cache included, is
// above a threshold. A price that it leaves zero or nil, and each price for audio, images,
// video or reasoning, rises in proportion to Input or to Output.
type LongContext struct {
	Above                               int64
	Input, Output                       float64
	CacheRead, CacheWrite, CacheWrite1h *float64 `json:",omitempty"`
	// Next has the prices above a higher threshold.
	Next *LongContext `json:",omitempty"`
}

// Tier is a provider's service tier, in lower case. The standard tier is empty.
type Tier string

// The tiers that several providers have. Others go by the name that the provider reports.
const (
	TierFlex     Tier = "flex"
	TierPriority Tier = "priority"
	TierBatch    Tier = "batch"
)

// Tiers has a multiplier for each service tier. Any other tier costs the standard price.
type Tiers map[Tier]float64

// Regions has a multiplier for each residency, such as "us" or "eu". The key "*" stands for
// every region that has no key of its own, except "global".
type Regions map[string]float64

// Images has the prices of generated images. The first that fits applies.
type Images []ImagePrice

// ImagePrice is the price of one image. An empty Size or Quality fits any.
type ImagePrice struct {
	Size, Quality string
	Each          float64
}

// Validate returns an error if any number in p is negative or not finite, or if the
// long-context thresholds do not rise.
func (p Price) Validate() error {
	var c checker
	c.number("Input", p.Input)
	c.number("Output", p.Output)
	c.optional("CacheRead", p.CacheRead)
	c.optional("CacheWrite", p.CacheWrite)
	c.number("AudioMinute", p.AudioMinute)
	c.number("Document", p.Document)
	c.optional("CacheWrite1h", p.CacheWrite1h)
	c.optional("InputAudio", p.InputAudio)
	c.optional("InputImage", p.InputImage)
	c.optional("InputVideo", p.InputVideo)
	c.optional("CacheReadAudio", p.CacheReadAudio)
	c.optional("CacheReadImage", p.CacheReadImage)
	c.optional("CacheReadVideo", p.CacheReadVideo)
	c.optional("OutputAudio", p.OutputAudio)
	c.optional("OutputImage", p.OutputImage)
	c.optional("Reasoning", p.Reasoning)
	c.number("Characters", p.Characters)
	c.number("SearchUnit", p.SearchUnit)
	c.number("Image", p.Image)
	c.number("WebSearch", p.WebSearch)
	c.number("FileSearch", p.FileSearch)
	c.number("CodeSession", p.CodeSession)
	c.number("WebSearchPrompt", p.WebSearchPrompt)
	c.number("Request", p.Request)
	c.number("Fast", p.Fast)
	c.number("Markup", p.Markup)
	c.number("MaxOutput", float64(p.MaxOutput))
	for _, image := range orZero(p.Images) {
		c.number("Images", image.Each)
	}
	for _, multiplier := range orZero(p.Tiers) {
		c.number("Tiers", multiplier)
	}
	for _, multiplier := range orZero(p.Regions) {
		c.number("Regions", multiplier)
	}
	for long := p.LongContext; long != nil; long = long.Next {
		if long.Next != nil && long.Next.Above <= long.Above {
			return fmt.Errorf("price: LongContext.Above must rise, but %d follows %d", long.Next.Above, long.Above)
		}
		c.number("LongContext.Above", float64(long.Above))
		c.number("LongContext.Input", long.Input)
		c.number("LongContext.Output", long.Output)
		c.optional("LongContext.CacheRead", long.CacheRead)
		c.optional("LongContext.CacheWrite", long.CacheWrite)
		c.optional("LongContext.CacheWrite1h", long.CacheWrite1h)
	}
	if c.field != "" {
		return fmt.Errorf("price: %s is %v, but must be finite and not negative", c.field, c.value)
	}
	return nil
}

// checker remembers the last field that was negative or not finite.
type checker struct {
	field string
	value float64
}

func (c *checker) number(field string, value float64) {
	if !usable(value) {
		c.field, c.value = field, value
	}
}

func (c *checker) optional(field string, value *float64) {
	if value != nil {
		c.number(field, *value)
	}
}

// usable reports whether x is finite and not negative.
func usable(x float64) bool { return x >= 0 && x <= math.MaxFloat64 }

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
