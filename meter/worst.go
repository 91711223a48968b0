package meter

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/price"
)

// Bounds from above on what a request does not state. docs/metering.md lists them too.
const (
	// defaultMaxOutput is the cap of an answer where neither the request nor the price has one.
	defaultMaxOutput = 16_384

	// No token is shorter than a byte, so the input is a token for each byte of the body, and these.
	templateTokens   = 64   // that a chat template adds
	toolPromptTokens = 2000 // that a provider adds to explain tools, and each of its own
	tokensPerPicture = 16_384
	// gpt-4o-mini counts so many that a picture costs what it does at gpt-4o.
	tokensPerMiniPicture = 48_200

	audioBytesPerSecond     = 750 // at 6 kbit/s, the lowest rate of Opus
	leastAudioSeconds       = 60
	audioTokensPerSecond    = 32
	textTokensPerSecond     = 10 // of a transcript
	speechTokensPerChar     = 10
	tokensPerGeneratedImage = 6600        // in high quality, with previews,
	pixelsPerGeneratedImage = 1536 * 1024 // and of this size
	tokensPerRerankChunk    = 500
	chunksPerSearchUnit     = 100
)

// worstCase returns the most that the request can cost, and whether a model of it has no price.
// Which of its models does what is the upstream's choice, so all work is priced at the dearest.
func (x *exchange) worstCase(r *limit.Request) (worst limit.Amount, unpriced bool) {
	q := x.inbound
	b := bounds{Request: &q.Request, op: q.Route.Operation, survey: q.Survey(), longCache: dialect.MayCacheLong(&q.Request)}
	b.capped = dialect.Cap(x.attribution.Provider, r.Model.Name, &q.Facts) != request.Uncapped

	main := x.lookUp(x.attribution.Provider, nil, []string{x.attribution.Model, q.Model, r.Model.Name, r.Model.Alias, x.attribution.RequestedModel}, q.Model)
	most, unpriced := b.at(&main.price, r.Model.Name), !main.found || q.MoreOthers
	for _, model := range r.Others {
		other := x.lookUp(x.attribution.Provider, nil, []string{model.Name, model.Alias}, model.Name)
		cost := b.at(&other.price, model.Name)
		most, unpriced = sum{max(most.usd, cost.usd), max(most.tokens, cost.tokens)}, unpriced || !other.found
	}

	if q.Tools.Images {
		tool := x.lookUp(x.attribution.Provider, nil, []string{cmp.Or(q.ImageModel, dialect.DefaultImageModel)})
		if !tool.found {
			tool = main // as the bill has it
		}
		most.add(b.uses(), &tool.price, price.Usage{Input: whole(b.input(r.Model.Name)), Output: tokensPerGeneratedImage, Images: 1})
	}
	if math.IsNaN(most.usd) || most.usd > maxWorstUSD {
		most.usd = maxWorstUSD
	}
	return limit.Amount{USD: most.usd, Tokens: whole(most.tokens)}, unpriced
}

// maxWorstUSD is more than any budget, and keeps a worst case finite.
const maxWorstUSD = 1e15

// sum adds up runs of models. It is in floats, since a client chooses factors of it.
type sum struct{ usd, tokens float64 }

func (s *sum) add(times float64, p *price.Price, most price.Usage) {
	s.usd += times * price.Worst(*p, most)
	s.tokens += times * float64(most.Input+most.Output)
}

// bounds works out the most that a request can use.
type bounds struct {
	*request.Request
	op        *dialect.Operation
	survey    request.Survey
	capped    bool // the upstream will heed its MaxOutput
	longCache bool
}

// at returns the worst case of the request if all its work is done by one model.
func (b *bounds) at(p *price.Price, model string) (s sum) {
	attempts := float64(1 + b.Fallbacks)
	if b.Indirect {
		attempts++
	}
	modelCap := cmp.Or(p.MaxOutput, defaultMaxOutput)
	answer := b.answer(model, modelCap)
	s.add(attempts, p, answer)

	if tools := max(b.Tools.Steps, b.Tools.Delegates); tools > 0 {
		// A step reads all that has been written, and the request's cap does not bind it. Then the
		// main model reads it all again.
		steps, output := float64(tools)*b.uses(), max(b.Tools.MaxOutput, modelCap)
		step := price.Usage{Output: output, CacheWrite1h: answer.CacheWrite1h, Fast: answer.Fast}
		step.Input = whole(float64(answer.Input+answer.Output) + steps*float64(output))
		s.add(attempts*steps, p, step)
		step.Output = 0
		s.add(attempts*steps, p, step)
	}
	return s
}

// uses is how often a tool of the provider is taken to run.
func (b *bounds) uses() float64 { return float64(max(b.Tools.MaxUses, 1)) }

// answer returns the counts of one attempt at an answer.
func (b *bounds) answer(model string, modelCap int64) price.Usage {
	answers := float64(max(b.Choices, b.Samples, b.op.Samples, 1)) * float64(max(b.Prompts, b.Instances, 1))
	each := b.MaxOutput
	if !b.capped {
		each = max(each, modelCap)
	}
	input, output := b.input(model), answers*float64(each+b.ExtraOutput)
	u := price.Usage{
		AudioSeconds: max(float64(b.survey.Bytes)/audioBytesPerSecond, leastAudioSeconds),
		Characters:   b.Characters, Documents: b.Documents, Images: whole(answers), Fast: b.Fast,
	}

	switch b.op.Unit {
	case dialect.Documents:
		input += float64(b.Documents) * float64(b.SharedBytes)
		u.SearchUnits = 1 + whole((float64(b.Documents)+input/tokensPerRerankChunk)/chunksPerSearchUnit)
	case dialect.Seconds:
		text := float64(b.survey.Bytes - b.survey.MediaBytes)
		input, output = text+u.AudioSeconds*audioTokensPerSecond, u.AudioSeconds*textTokensPerSecond
	case dialect.Characters:
		output = float64(b.Characters) * speechTokensPerChar
	case dialect.Images:
		output = answers * tokensPerGeneratedImage * max(pixels(b.ImageSize)/pixelsPerGeneratedImage, 1)
	case dialect.Tokens:
		input += float64(max(b.Prompts-1, 0)) * float64(b.SharedBytes)
		input += float64(b.Tools.Hosted) * b.uses() * (input + output)
	case dialect.Nothing:
	}
	if b.op.NoOutput {
		output = 0
	}
	u.Input, u.Output = whole(input), whole(output)

	if b.longCache {
		u.CacheWrite1h = u.Input
	}
	if b.Tools.Search {
		u.WebSearches, u.FileSearches = whole(b.uses()), whole(b.uses())
	}
	if b.Tools.Code {
		u.CodeSessions = 1
	}
	return u
}

// input returns the tokens that a model reads of the body.
func (b *bounds) input(model string) float64 {
	tokens := b.survey.Bytes - b.survey.MediaBytes + templateTokens
	if b.Tools.Any {
		tokens += toolPromptTokens * max(b.Tools.BuiltIn, 1)
	}
	if b.survey.Pictures > 0 && strings.Contains(model, "4o-mini") {
		return float64(tokens + b.survey.Pictures*tokensPerMiniPicture)
	}
	return float64(tokens + b.survey.Pictures*tokensPerPicture)
}

// pixels returns the area of a size such as "1024x1536", or zero.
func pixels(size string) float64 {
	across, down, _ := strings.Cut(strings.ToLower(size), "x")
	width, _ := strconv.ParseUint(across, 10, 16) // the largest such number, if it is larger
	height, _ := strconv.ParseUint(down, 10, 16)
	return float64(width * height)
}
