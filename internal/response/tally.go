package response

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// Tally adds up the documents of one answer: its body, or each event of its stream. The
// [Field] of a path tells it what a value means.
type Tally struct {
	events map[string]Event

	counts Counts
	split  split
	steps  []step // of the latest document that had any

	model, tier, region []byte // still escaped
	pinnedModel         string // which the body cannot change
	imageSize, quality  []byte
	fast, free          bool
	images              int64

	contentBytes, generatedBytes int64 // the second includes the first
	// countedBytes is generatedBytes as of the last output count that was meant as such.
	countedBytes  int64
	counted       bool
	finalInHeader bool // the counts came in headers, and cover the whole body
	zerosOmitted  bool // a count that is absent is zero
	transcript    bool
	reasons       bool  // the answer shows that the model thinks unseen
	reasonedAt    int64 // generatedBytes when it last did

	choices          int64 // the most that one document had
	firstChoiceBytes int64 // generated in the first of them
	firstChoiceOnly  bool  // the counts leave the others out

	calls      calls // in events of their own
	listed     calls // in the longest list of a finished answer
	lastCallID []byte
	containers []uint64

	failure   failure
	failed    bool
	continues bool // the document is one of a stream, whatever the content type says
	complete  bool // the answer has reached its proper end, although usage may follow
	finished  bool // nothing will follow

	item     Item
	doc      document // being read
	previous summary  // of the document that was read last
}

// document is what is known of the current document.
type document struct {
	summary
	counts                     Counts
	steps                      []step
	last                       bool // nothing will follow it
	kind                       []byte
	startBytes                 int64 // generatedBytes before it
	deltaBytes, wholeTextBytes int64
	choices, endedChoices      int64
	added, listed              calls
	newCall, hasCallID         bool // of the current piece of a tool call
}

// summary is what decides whether an event is withheld.
type summary struct{ hasChoice, hasUsage, failed bool }

type calls struct{ all, webSearches, fileSearches int64 }

type failure struct{ kind, code, message []byte }

// Item is the object of a list that is being read, when its meaning depends on several of its
// members. Items do not nest.
type Item struct {
	Kind, Model []byte
	Counts      Counts
}

// Is reports whether the item is of that kind.
func (i *Item) Is(kind string) bool { return string(i.Kind) == kind }

// step is work that is priced apart from the answer's own.
type step struct {
	model  string // empty: the answer's
	counts Counts
	kind   StepKind
}

// StepKind says how a step relates to the answer's own counts.
type StepKind int

// The kinds of steps.
const (
	// ExtraStep is on top of them.
	ExtraStep StepKind = iota
	// ImageStep is on top of them, and ran on the model of the request's image tool.
	ImageStep
	// Attempt is in them. If the answer has a Fallback, it is on top of them instead, and free
	// unless it got as far as any output.
	Attempt
	// Fallback is the attempt that served the answer after others were refused.
	Fallback
)

// maxSteps bounds the memory of an answer. Further steps are added to the last of their kind.
const maxSteps = 32

// Value implements jsonstream.Sink.
func (t *Tally) Value(field Field, v *jsonstream.Value) { field(t, v) }

// Counts returns those of the current document.
func (t *Tally) Counts() *Counts { return &t.doc.counts }

// AddStep records the counts of item as a step.
func (t *Tally) AddStep(kind StepKind, item *Item) {
	model := jsonstream.Unescape(item.Model)
	if kind == Fallback && model != "" {
		t.pinnedModel = model
	}
	steps := t.doc.steps
	if len(steps) >= maxSteps {
		for i, s := range slices.Backward(steps) {
			if s.kind == kind {
				steps[i].counts.addAll(&item.Counts)
				return
			}
		}
	}
	t.doc.steps = append(t.doc.steps, step{model, item.Counts, kind})
}

// ShowReasoning notes that the model thinks without showing all of it.
func (t *Tally) ShowReasoning() { t.reasons, t.reasonedAt = true, t.generatedBytes }

// Complete notes that the answer has reached its proper end. Its usage may still follow.
func (t *Tally) Complete() { t.complete = true }

// Finish notes that the answer is complete, and that nothing will follow.
func (t *Tally) Finish() { t.complete, t.finished = true, true }

// FinishWithDocument is Finish, once the current document has been read.
func (t *Tally) FinishWithDocument() { t.doc.last = true }

// EndChoice notes that one of the answers to the request is complete.
func (t *Tally) EndChoice() {
	t.doc.endedChoices++
	t.complete = t.complete || t.split.ended+t.doc.endedChoices >= t.split.wanted
}

// CountFirstChoiceOnly notes that the counts of a document with several choices are those of
// the first.
func (t *Tally) CountFirstChoiceOnly() { t.firstChoiceOnly = true }

// countChoice is called at the end of a choice, or of a piece of one.
func (t *Tally) countChoice() {
	t.doc.hasChoice = true
	t.doc.choices++
	if t.doc.choices == 1 {
		t.firstChoiceBytes = t.generatedBytes - t.doc.startBytes
	}
}

// Continue notes that the document is one of a stream.
func (t *Tally) Continue() { t.continues = true }

// OmitZeros notes that the answer leaves out the counts that are zero.
func (t *Tally) OmitZeros() { t.zerosOmitted = true }

// Refuse notes that the model declined, which is free unless it had begun to answer.
func (t *Tally) Refuse() { t.free = true }

// Fail notes that the document is an error.
func (t *Tally) Fail() { t.doc.failed = true }

// SetModel sets the model that answered, still escaped.
func (t *Tally) SetModel(name []byte) { t.model = append(t.model[:0], name...) }

// SetTier sets the service tier, by its name in a price list.
func (t *Tally) SetTier(tier []byte) { t.tier = append(t.tier[:0], tier...) }

// SetFast notes that the answer was served in a provider's fast mode.
func (t *Tally) SetFast() { t.fast = true }

// CountImage counts a generated image.
func (t *Tally) CountImage() { t.images++ }

// CountCall counts a tool call.
func (t *Tally) CountCall() { t.calls.all++ }

// Tool is a kind of tool call.
type Tool int

// The tools. Providers charge for all but the first.
const (
	OtherTool Tool = iota
	WebSearch
	FileSearch
)

// CountItemCall counts a call that is an item of the answer. If it is not listed among all
// the answer's items, it counts only in an event that has [AddsItem].
func (t *Tally) CountItemCall(tool Tool, listed bool) {
	n := &t.doc.added
	if listed {
		n = &t.doc.listed
	}
	n.all++
	switch tool {
	case WebSearch:
		n.webSearches++
	case FileSearch:
		n.fileSearches++
	case OtherTool:
	}
}

var containerSeed = maphash.MakeSeed()

// UseContainer notes that code ran in the container with that id.
func (t *Tally) UseContainer(id []byte) {
	const most = 100 // far more than an answer starts
	if hash := maphash.Bytes(containerSeed, id); len(t.containers) < most && !slices.Contains(t.containers, hash) {
		t.containers = append(t.containers, hash)
	}
}

// Event is what the type of an event means. The flags can be combined.
type Event uint8

// The flags of an event.
const (
	// Last ends the stream.
	Last Event = 1 << iota
	// Failure is an error.
	Failure
	// ContentDelta has text for the user in its [Delta], and MediaDelta has base64 there.
	ContentDelta
	MediaDelta
	// Placeholder has an output count that is not meant as one.
	Placeholder
	// AddsItem announces an item of the answer.
	AddsItem
	// Image carries a generated image, of which there may be several.
	Image
)

// EndDocument implements jsonstream.Sink. It settles what depends on the type of an
// event, which may have come last.
func (t *Tally) EndDocument() {
	doc := &t.doc
	var event Event
	if len(doc.kind) > 0 {
		event = t.events[string(doc.kind)]
	} else if doc.wholeTextBytes > 0 {
		t.transcript = true
		t.addContent(doc.wholeTextBytes)
	}

	switch {
	case event&ContentDelta != 0:
		t.addContent(doc.deltaBytes)
	case event&MediaDelta == 0:
		t.generatedBytes += doc.deltaBytes
	}
	if event&AddsItem != 0 {
		t.calls = calls{t.calls.all + doc.added.all, t.calls.webSearches + doc.added.webSearches, t.calls.fileSearches + doc.added.fileSearches}
	}
	if event&Image != 0 {
		t.images++
		t.Complete()
	}
	if doc.listed.all > t.listed.all {
		t.listed = doc.listed
	}
	// The chunk that has only usage comes after all others.
	if doc.hasUsage && !doc.hasChoice && len(doc.kind) == 0 && t.choices > 0 {
		t.Complete()
	}
	if event&Last != 0 || doc.last {
		t.Finish()
	}
	doc.failed = doc.failed || event&Failure != 0
	t.previous = doc.summary
	t.closeDocument(event&Placeholder == 0)
}

// closeDocument takes the counts of the current document, whole or broken, and forgets it.
func (t *Tally) closeDocument(final bool) {
	doc := &t.doc
	t.failed = t.failed || doc.failed
	t.choices = max(t.choices, doc.choices)
	if len(doc.steps) > 0 {
		t.steps = doc.steps
	}
	t.split.ended += doc.endedChoices
	if !doc.counts.empty() {
		if final && (doc.counts.Has(Output) || doc.counts.Has(ExtraOutput)) {
			t.counted, t.countedBytes = true, t.generatedBytes
			t.split.add(&doc.counts, doc.hasChoice, t.generatedBytes > doc.startBytes)
		}
		t.counts.update(&doc.counts)
	}
	*doc = document{kind: doc.kind[:0], startBytes: t.generatedBytes}
}

func (t *Tally) addContent(size int64) {
	t.contentBytes += size
	t.generatedBytes += size
}

func (t *Tally) noteCallID(id []byte) {
	t.doc.hasCallID = len(id) > 0
	if t.doc.hasCallID {
		t.doc.newCall = !bytes.Equal(id, t.lastCallID)
		t.lastCallID = append(t.lastCallID[:0], id...)
	}
}
