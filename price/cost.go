package price

import (
	"cmp"
	"math"
	"strings"
)

// Usage holds the counts of one model's work on one request.
type Usage struct {
	// Input and Output are tokens. Input includes every cache and media part, and Output
	// includes reasoning and media.
	Input, Output int64
	// CacheRead and CacheWrite are parts of Input. CacheWrite1h is a part of CacheWrite.
	CacheRead, CacheWrite, CacheWrite1h int64
	// InputAudio, InputImage and InputVideo are parts of Input, cached ones included.
	InputAudio, InputImage, InputVideo int64
	// CacheReadAudio, CacheReadImage and CacheReadVideo are parts of CacheRead, and of the
	// three above.
	CacheReadAudio, CacheReadImage, CacheReadVideo int64
	// OutputAudio, OutputImage and Reasoning are parts of Output.
	OutputAudio, OutputImage, Reasoning int64

	// AudioSeconds is the length of the audio in the input.
	AudioSeconds float64
	// Documents and SearchUnits measure a rerank, the latter in queries as Cohere bills them.
	// Characters is the length of a text to speak, and Images counts generated images.
	Documents, SearchUnits, Characters, Images int64
	// ImageSize and ImageQuality are as the request or answer has them: "1024x1024", "hd".
	ImageSize, ImageQuality string

	// WebSearches counts queries, FileSearches calls, and CodeSessions new containers.
	WebSearches, FileSearches, CodeSessions int64

	// Tier is the service tier that the answer reports.
	Tier Tier
	// Fast is Anthropic's speed "fast".
	Fast bool
	// Region is empty, or the residency in lower case: "us", "eu".
	Region string
}

// Bill is what a Usage costs, in US dollars, with multipliers and markup applied.
type Bill struct {
	// Input, Output, CacheRead, CacheWrite and Tools add up to Total. Input includes
	// minutes, documents and characters, and Output includes generated images.
	Input, Output, CacheRead, CacheWrite, Tools, Total float64

	// InputAudio, InputImage and InputVideo are parts of Input: the uncached media.
	InputAudio, InputImage, InputVideo float64
	// OutputAudio and OutputImage are parts of Output.
	OutputAudio, OutputImage float64
	// CacheWrite1h is a part of CacheWrite.
	CacheWrite1h float64
	// WebSearch, FileSearch, CodeSession and Request add up to Tools.
	WebSearch, FileSearch, CodeSession, Request float64

	// LongContext says whether long-context prices applied.
	LongContext bool
	// Multiplier is the product of those for the tier, the speed and the region, and Markup
	// is the price's. Each is 1 where none applied.
	Multiplier, Markup float64
}

// documentsPerSearchUnit is how many documents one rerank query pays for.
const documentsPerSearchUnit = 100

// Cost returns what u costs at the price p, which should be valid. It allocates nothing.
//
// A negative count is taken as 0, and a part that exceeds its whole is cut down to it. Audio
// and images that are counted both in tokens and in units are charged once: by the token if
// p has a token price for that medium, and otherwise by the unit.
func Cost(p Price, u Usage) Bill { return p.cost(&u) }

func (p *Price) cost(u *Usage) Bill {
	b := Bill{Multiplier: p.multiplier(u), Markup: cmp.Or(p.Markup, 1)}
	r := p.rates(u.Input)
	b.LongContext = r.long
	scale := b.Multiplier * b.Markup
	b.addInput(p, u, &r, scale)
	b.addOutput(p, u, &r, scale)
	b.addFees(p, u)
	b.Total = b.Input + b.Output + b.CacheRead + b.CacheWrite + b.Tools
	return b
}

func (b *Bill) addInput(p *Price, u *Usage, r *rates, scale float64) {
	fresh := count(u.Input)
	read := take(&fresh, u.CacheRead)
	written := take(&fresh, u.CacheWrite)

	// medium takes one medium's tokens out of fresh and read, and prices both parts.
	medium := func(tokens, cached int64, rate, cachedRate *float64) (freshCost, readCost float64) {
		hits := take(&read, min(cached, tokens))
		misses := take(&fresh, max(tokens, 0)-int64(hits))
		freshRate := scaled(rate, r.inputRise, r.input)
		readRate := r.cacheRead
		if p.CacheRead == nil {
			readRate = freshRate
		}
		return perMillion(misses, freshRate) * scale, perMillion(hits, scaled(cachedRate, r.inputRise, readRate))
	}
	var readAudio, readImage, readVideo float64
	b.InputAudio, readAudio = medium(u.InputAudio, u.CacheReadAudio, p.InputAudio, p.CacheReadAudio)
	b.InputImage, readImage = medium(u.InputImage, u.CacheReadImage, p.InputImage, p.CacheReadImage)
	b.InputVideo, readVideo = medium(u.InputVideo, u.CacheReadVideo, p.InputVideo, p.CacheReadVideo)

	audioByToken := p.InputAudio != nil && b.InputAudio+readAudio > 0
	if !audioByToken && p.AudioMinute > 0 && u.AudioSeconds > 0 && usable(u.AudioSeconds) {
		b.InputAudio, readAudio = u.AudioSeconds/60*p.AudioMinute*scale, 0
	}

	text := perMillion(fresh, r.input) + count(u.Documents)*p.Document
	if text == 0 {
		queries := cmp.Or(count(u.SearchUnits), math.Ceil(count(u.Documents)/documentsPerSearchUnit))
		text = perMillion(count(u.Characters), p.Characters) + queries*p.SearchUnit
	}
	b.Input = text*scale + b.InputAudio + b.InputImage + b.InputVideo
	b.CacheRead = (perMillion(read, r.cacheRead) + readAudio + readImage + readVideo) * scale
	b.CacheWrite1h = perMillion(take(&written, u.CacheWrite1h), r.cacheWrite1h) * scale
	b.CacheWrite = perMillion(written, r.cacheWrite)*scale + b.CacheWrite1h
}

func (b *Bill) addOutput(p *Price, u *Usage, r *rates, scale float64) {
	text := count(u.Output)
	audio := take(&text, u.OutputAudio)
	image := take(&text, u.OutputImage)
	reasoning := take(&text, u.Reasoning)
	if u.Images > 0 && image == 0 && p.OutputImage != nil {
		// The images API does not always itemize its output, which is then all image.
		image, text = text, 0
	}

	b.OutputAudio = perMillion(audio, scaled(p.OutputAudio, r.outputRise, r.output)) * scale
	b.OutputImage = perMillion(image, scaled(p.OutputImage, r.outputRise, r.output)) * scale
	if byToken := p.OutputImage != nil && image > 0; !byToken && u.Images > 0 {
		b.OutputImage = cmp.Or(count(u.Images)*p.image(u.ImageSize, u.ImageQuality)*scale, b.OutputImage)
	}

	cost := perMillion(text+reasoning, r.output)
	if p.Reasoning != nil {
		cost = perMillion(text, r.output) + perMillion(reasoning, *p.Reasoning*r.outputRise)
	}
	b.Output = cost*scale + b.OutputAudio + b.OutputImage
}

func (b *Bill) addFees(p *Price, u *Usage) {
	if u.WebSearches > 0 {
		b.WebSearch = cmp.Or(p.WebSearchPrompt, count(u.WebSearches)*p.WebSearch) * b.Markup
	}
	if u.Input > 0 || u.Output > 0 {
		b.Request = p.Request * b.Markup
	}
	b.FileSearch = count(u.FileSearches) * p.FileSearch * b.Markup
	b.CodeSession = count(u.CodeSessions) * p.CodeSession * b.Markup
	b.Tools = b.WebSearch + b.FileSearch + b.CodeSession + b.Request
}

// rates are the prices of text tokens at one length of input.
type rates struct {
	input, output, cacheRead, cacheWrite, cacheWrite1h float64
	// inputRise and outputRise are how many times dearer than for a short input they are.
	inputRise, outputRise float64
	long                  bool
}

func (p *Price) rates(input int64) rates {
	var r rates
	var long LongContext
	for next := p.LongContext; next != nil && input > next.Above; next = next.Next {
		if r.long && next.Above <= long.Above {
			break // An invalid chain could be a loop.
		}
		long, r.long = *next, true
	}
	r.input, r.inputRise = raise(p.Input, long.Input)
	r.output, r.outputRise = raise(p.Output, long.Output)
	r.cacheRead = scaled(long.CacheRead, 1, scaled(p.CacheRead, r.inputRise, r.input))
	r.cacheWrite = scaled(long.CacheWrite, 1, scaled(p.CacheWrite, r.inputRise, r.input))
	r.cacheWrite1h = scaled(long.CacheWrite1h, 1, scaled(p.CacheWrite1h, r.inputRise, max(2*r.input, r.cacheWrite)))
	return r
}

// raise returns the long-context rate if there is one, and its ratio to the base rate.
func raise(base, long float64) (rate, rise float64) {
	if long == 0 || base == 0 {
		return cmp.Or(long, base), 1
	}
	return long, long / base
}

// scaled returns rate times rise, or the fallback if rate is nil.
func scaled(rate *float64, rise, fallback float64) float64 {
	if rate == nil {
		return fallback
	}
	return *rate * rise
}

func (p *Price) multiplier(u *Usage) float64 {
	product := 1.0
	if u.Tier != "" {
		if m, ok := orZero(p.Tiers)[u.Tier]; ok {
			product = m
		}
	}
	if u.Fast {
		product *= cmp.Or(p.Fast, 1)
	}
	// Anthropic reports "not_available" for models that have no choice of region.
	if region := cmp.Or(u.Region, p.Region); region != "" && region != "global" && region != "not_available" {
		m, ok := orZero(p.Regions)[region]
		if !ok {
			m, ok = orZero(p.Regions)["*"]
		}
		if ok {
			product *= m
		}
	}
	return product
}

// image returns the price of one image. What a request leaves out is OpenAI's default.
func (p *Price) image(size, quality string) float64 {
	fits := func(want, got string) bool { return want == "" || strings.EqualFold(want, got) }
	for _, image := range orZero(p.Images) {
		if fits(image.Size, cmp.Or(size, "1024x1024")) && fits(image.Quality, cmp.Or(quality, "standard")) {
			return image.Each
		}
	}
	return p.Image
}

func count(n int64) float64 { return float64(max(n, 0)) }

// take removes a part from whole, or as much of it as whole has, and returns what it removed.
func take(whole *float64, part int64) float64 {
	taken := min(count(part), *whole)
	*whole -= taken
	return taken
}

func perMillion(n, rate float64) float64 { return n * rate / 1e6 }
