package meter

import (
	"cmp"
	"errors"
	"time"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
	"github.com/tollgate/tollgate/price"
)

// The rules of thumb for what is not text.
const (
	tokensPerSecondOfSpeech = 3.5  // of a transcript, at about 150 words a minute
	audioTokensPerCharacter = 1.4  // of generated speech
	tokensPerImage          = 4160 // of a square one in high quality
)

// completeUsage adds what only the request tells, and estimates what the answer has not reported.
func (d *draft) completeUsage(cause error, quote *quote) {
	q, u := d.inbound, &d.usage
	u.CodeSessions = max(u.CodeSessions-q.Containers, 0)
	switch q.Route.Unit {
	case dialect.Nothing:
		return
	case dialect.Documents:
		u.Documents, d.event.Documents = q.Documents, new(q.Documents)
	case dialect.Characters:
		u.Characters = q.Characters
		if u.InputMissing {
			u.InputMissing, u.OutputMissing = false, false
			d.estimateMedia(quote, &u.OutputAudio, int64(float64(u.Characters)*audioTokensPerCharacter))
		}
	case dialect.Images:
		u.ImageSize, u.ImageQuality = cmp.Or(u.ImageSize, q.ImageSize, "1024x1024"), cmp.Or(u.ImageQuality, q.ImageQuality)
		if u.Images == 0 && u.Output == 0 {
			u.Images, d.estimated = max(q.Choices, 1), true
		}
		if u.Input == 0 && u.Output == 0 {
			u.InputMissing, u.OutputMissing = false, false
			d.estimateMedia(quote, &u.OutputImage, u.Images*tokensPerImage)
		}
	case dialect.Tokens, dialect.Seconds:
	}

	// Reasoning that went unseen is in no count unless the output's has come.
	unfinished := cause != nil || !u.Complete && d.streamed
	if !u.OutputCounted && d.hidden > 0 && (u.OutputMissing || unfinished) {
		u.OutputMissing = true
	} else {
		d.hidden = 0
	}
	if u.InputMissing {
		u.Input = max(u.Input, d.inputTokens())
	}
	if u.OutputMissing {
		u.Output = d.outputTokens(quote.price.MaxOutput)
	}
	d.estimated = d.estimated || u.InputMissing || u.OutputMissing || errors.Is(cause, errKilled)

	if !u.HasSeconds && u.OutputMissing && (q.Route.Unit == dialect.Seconds || u.Transcript) {
		u.AudioSeconds = float64(u.Output) / tokensPerSecondOfSpeech // a transcript without a duration must not be free
	}
}

// estimateMedia gives tokens to speech or images whose price is by the token, and not by their
// own unit. part is the count of such tokens in the output.
func (d *draft) estimateMedia(quote *quote, part *int64, tokens int64) {
	u := &d.usage
	byTokens := quote.price.Input+quote.price.Output > 0 || quote.price.OutputAudio != nil || quote.price.OutputImage != nil
	if quote.found && byTokens && price.Cost(quote.price, u.Usage).Total == 0 {
		u.Input, u.Output, *part, d.estimated = d.inputTokens(), tokens, tokens, true
	}
}

func (x *exchange) inputTokens() int64 {
	x.measuring.Do(func() { x.textBytes = x.inbound.TextBytes() })
	return max(tokensIn(x.textBytes), 1)
}

// outputTokens estimates the output. modelLimit is the model's own cap on it, or zero.
func (d *draft) outputTokens(modelLimit int64) int64 {
	q, u := d.inbound, &d.usage
	seen := max(tokensIn(u.GeneratedBytes), u.Output+tokensIn(u.UncountedBytes), u.ProjectedOutput, 1)
	answers := max(q.Choices, 1) * max(q.Prompts, 1)
	firmness, requestLimit := dialect.Cap(d.attribution.Provider, q.Model, &q.Facts), q.MaxOutput
	if firmness == request.Uncapped { // or a key that the upstream ignores would make its thinking free
		requestLimit = 0
	}
	firm := firmness == request.FirmCap
	for _, limit := range []int64{requestLimit, modelLimit} {
		// Any other cap that the text has plainly passed is one that the upstream does not heed.
		if all := float64(limit) * float64(answers); limit > 0 && (firm || float64(seen) <= 2*all) {
			return max(int64(min(float64(seen+d.hidden), all)), u.Output)
		}
	}
	return seen + d.hidden
}

func tokensIn(textBytes int64) int64 {
	return (textBytes + request.BytesPerToken - 1) / request.BytesPerToken
}

const (
	// burstPace is more tokens a second than a model generates. Text that comes faster was
	// buffered on the way, and says nothing of the model's pace.
	burstPace = 3000
	// usualPace is the tokens a second of a model that has shown no pace of its own. It weighs
	// as much as usualWeight of text does, so that a short burst does not decide.
	usualPace   = 50
	usualWeight = 100 * time.Millisecond
)

// pace estimates the tokens that a model has generated in silence, from the rate at which it
// generates those that it shows.
//
// Silence counts before the first text, and where the stream has said that the model is thinking
// again. Any other gap is part of the pace: a content filter, for one, releases text in bursts.
type pace struct {
	generated int64     // bytes so far
	last      time.Time // when they last grew, or the request began; zero if nobody looked
	thinking  bool      // the stream has said so since then

	silent, active time.Duration
	activeBytes    int64
}

// observe looks at the answer after each piece. Unless the model reasons, it does not even look
// at the clock.
func (p *pace) observe(answer *response.Reader, reasoningAsked bool) {
	added, wasSilent := answer.GeneratedBytes()-p.generated, p.isSilent()
	p.generated, p.thinking = answer.GeneratedBytes(), answer.Thinking()
	if added == 0 {
		return
	}
	if !reasoningAsked && !answer.ShowsReasoning() {
		p.last = time.Time{}
		return
	}
	now := time.Now()
	switch {
	case p.last.IsZero():
	case wasSilent:
		p.silent += now.Sub(p.last)
	default:
		p.active, p.activeBytes = p.active+now.Sub(p.last), p.activeBytes+added
	}
	p.last = now
}

func (p *pace) isSilent() bool { return p.generated == 0 || p.thinking }

// hiddenTokens returns the estimate.
func (p *pace) hiddenTokens(now time.Time) int64 {
	silent := p.silent
	if !p.last.IsZero() && p.isSilent() {
		silent += now.Sub(p.last)
	}
	tokens, perSecond := float64(p.activeBytes)/request.BytesPerToken, float64(usualPace)
	if tokens <= burstPace*p.active.Seconds() {
		perSecond = (tokens + usualPace*usualWeight.Seconds()) / (p.active + usualWeight).Seconds()
	}
	return int64(perSecond * silent.Seconds())
}
