package response

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/jsonstream"
	"github.com/tollgate/tollgate/price"
)

// Usage is what an answer has told so far.
type Usage struct {
	// Usage is the work of the model that answered, and Model its name, or "".
	price.Usage
	Model string
	// Steps is further work, which is priced apart.
	Steps []Step
	// These tell a count of zero from one that was not reported.
	HasCacheRead, HasCacheWrite, HasSeconds bool

	// InputMissing and OutputMissing mean that the answer has not reported that count, or
	// one that cannot be true.
	InputMissing, OutputMissing bool
	// OutputCounted means that Output was reported as such, before UncountedBytes more were
	// generated.
	OutputCounted  bool
	UncountedBytes int64
	// ProjectedOutput is that of all choices, if Output is known to be that of the first.
	ProjectedOutput int64

	// Cost is what the answer says it costs, if HasCost is set.
	Cost    float64
	HasCost bool
	// Free means that the provider reports these tokens, but does not charge for them.
	Free bool

	ToolCalls int64
	// ContentBytes is the text for the user. GeneratedBytes adds reasoning and tool
	// arguments.
	ContentBytes, GeneratedBytes int64
	// Transcript means that the text is that of audio.
	Transcript bool

	// Complete means that the answer has reached its proper end.
	Complete bool
	// Failed means that it held an error. The rest describe that, or an error status.
	Failed                                   bool
	FailureType, FailureCode, FailureMessage string
}

// Step is work beside the answer's own.
type Step struct {
	price.Usage
	// Model is empty for the answer's own or, if Image is set, for the request's image tool.
	Model string
	Image bool
}

func (t *Tally) usage(choices, prompts int64) Usage {
	counts := t.counts
	counts.update(&t.doc.counts) // of a document that has not ended
	counts = t.split.combine(counts, choices, prompts)
	u := Usage{
		Usage:          tokens(&counts),
		Model:          cmp.Or(t.pinnedModel, jsonstream.Unescape(t.model)),
		Steps:          t.billedSteps(),
		HasCacheRead:   counts.Has(CacheRead) || counts.Has(ExtraRead),
		HasCacheWrite:  counts.Has(CacheWrite) || counts.Has(ExtraWrite),
		HasSeconds:     counts.Has(BilledSeconds) || counts.Has(Duration) || counts.Get(PromptSeconds) > 0,
		HasCost:        counts.Has(Cost),
		Cost:           counts.Get(Cost),
		ToolCalls:      max(t.calls.all, t.listed.all),
		ContentBytes:   t.contentBytes,
		GeneratedBytes: t.generatedBytes,
		Transcript:     t.transcript,
		Complete:       t.complete,
		Failed:         t.failed || t.doc.failed,
		FailureType:    jsonstream.Unescape(t.failure.kind),
		FailureCode:    jsonstream.Unescape(t.failure.code),
		FailureMessage: jsonstream.Unescape(t.failure.message),
	}
	if counts.Has(OwnKey) {
		u.Cost += counts.Get(UpstreamCost)
	}
	u.Free = t.free && u.Output == 0 && t.generatedBytes == 0
	t.addUnits(&u.Usage, &counts)
	t.findMissing(&u, &counts, prompts)
	return u
}

// tokens reconciles the ways in which APIs count.
func tokens(n *Counts) price.Usage {
	extraCache := n.Get(ExtraRead) + n.Get(ExtraWrite)
	input, output := n.Get(Input), n.Get(Output)
	if input == 0 {
		input = n.Get(BareInput) + extraCache
	}
	input += n.Get(ExtraInput)
	// Reasoning is on top of the output, unless the total shows that it is in there.
	reasoning := max(n.Get(ExtraOutput), n.Get(Reasoning))
	if (n.Has(ExtraOutput) || reasoning > output) && input+output != n.Get(Total) {
		output += reasoning
	}

	// What only the total has is reasoning, as a rule.
	audio := n.Get(InputAudio)
	switch surplus := n.Get(Total) - input - output; {
	case surplus <= 0:
	case n.Get(PromptSeconds) > 0:
		input, audio = input+surplus, max(audio, surplus)
	case !n.Has(Output) || input == 0 || surplus == extraCache || surplus == n.Get(CacheRead):
		input += surplus
	default:
		output, reasoning = output+surplus, max(reasoning, surplus)
	}

	return price.Usage{
		Input: whole(input), Output: whole(output), Reasoning: whole(reasoning),
		CacheRead:    max(n.whole(CacheRead), n.whole(ExtraRead)),
		CacheWrite:   max(n.whole(CacheWrite), n.whole(ExtraWrite)),
		CacheWrite1h: n.whole(CacheWrite1h),
		InputAudio:   whole(audio), InputImage: n.whole(InputImage), InputVideo: n.whole(InputVideo),
		CacheReadAudio: n.whole(CacheReadAudio), CacheReadImage: n.whole(CacheReadImage), CacheReadVideo: n.whole(CacheReadVideo),
		OutputAudio: n.whole(OutputAudio), OutputImage: n.whole(OutputImage),
	}
}

// addUnits sets what is not counted in tokens, and what changes their price.
func (t *Tally) addUnits(u *price.Usage, n *Counts) {
	u.AudioSeconds = cmp.Or(n.Get(BilledSeconds), n.Get(Duration), n.Get(PromptSeconds))
	u.SearchUnits = n.whole(SearchUnits)
	u.Images, u.ImageSize, u.ImageQuality = t.images, string(t.imageSize), string(t.quality)

	u.WebSearches = max(t.calls.webSearches, t.listed.webSearches)
	if n.Has(WebSearches) {
		u.WebSearches = n.whole(WebSearches)
	}
	u.FileSearches = max(t.calls.fileSearches, t.listed.fileSearches)
	u.CodeSessions = int64(len(t.containers))

	u.Fast = t.fast
	u.Tier = price.Tier(nameUnless(t.tier, "default", "standard", "auto", "on_demand"))
	u.Region = nameUnless(t.region, "global", "not_available")
}

// nameUnless returns a name in lower case, or "" if it is one of those for the usual case.
func nameUnless(name []byte, usual ...string) string {
	if len(name) == 0 || slices.ContainsFunc(usual, func(u string) bool { return strings.EqualFold(u, string(name)) }) {
		return ""
	}
	return strings.ToLower(string(name))
}

func (t *Tally) billedSteps() (steps []Step) {
	fellBack := slices.ContainsFunc(t.steps, func(s step) bool { return s.kind == Fallback })
	for _, s := range t.steps {
		work := tokens(&s.counts)
		refusedLate := s.kind == Attempt && fellBack && work.Output > 0
		if work.Input+work.Output > 0 && (s.kind == ExtraStep || s.kind == ImageStep || refusedLate) {
			steps = append(steps, Step{Usage: work, Model: s.model, Image: s.kind == ImageStep})
		}
	}
	return steps
}

// findMissing decides which counts cannot be believed.
func (t *Tally) findMissing(u *Usage, n *Counts, prompts int64) {
	if u.Input == 0 && (u.HasSeconds || n.Has(SearchUnits) || u.Images > 0) {
		return // billed in another unit than tokens
	}
	generated := t.generatedBytes > 0 || u.ToolCalls > 0
	// Such an answer has no input count if all was cached, and no count at all if it only loads a model.
	omitted := t.zerosOmitted && (u.Output > 0 || !generated)
	u.InputMissing = u.Input == 0 && !omitted

	u.OutputCounted = t.counted && (u.Output > 0 || !generated)
	switch {
	case !u.OutputCounted:
		u.OutputMissing = generated || n.Has(Output)
	case t.choices > 1 && (t.firstChoiceOnly || countsOneAnswer(u.Output, t.generatedBytes, t.choices)):
		u.OutputMissing, u.InputMissing = true, u.InputMissing || prompts > 1
		if t.firstChoiceOnly && t.firstChoiceBytes > 0 {
			perByte := min(float64(u.Output)/float64(t.firstChoiceBytes), 1) // no token is shorter
			u.ProjectedOutput = whole(perByte * float64(t.generatedBytes))
		}
	case !t.finalInHeader:
		u.UncountedBytes = t.generatedBytes - t.countedBytes
		u.OutputMissing = u.UncountedBytes > 0 && !t.finished
	}
}

// countsOneAnswer reports whether output is too small for the text of several answers, and
// closer to that of one. A token is about four bytes, and in no language more than seven.
func countsOneAnswer(output, textBytes, answers int64) bool {
	return float64(textBytes) > float64(output)*max(7, 3*math.Sqrt(float64(answers)))
}
