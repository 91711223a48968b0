package response

import (
	"maps"
	"strconv"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// Field is what the value at a path of an answer means.
type Field func(*Tally, *jsonstream.Value)

// Fields has a Field for each path, such as "choices[].delta.content".
type Fields map[string]Field

// Under returns the fields with each of the prefixes before their paths.
func (f Fields) Under(prefixes ...string) Fields {
	nested := make(Fields, len(f)*len(prefixes))
	for _, prefix := range prefixes {
		for path, field := range f {
			nested[prefix+"."+path] = field
		}
	}
	return nested
}

// Join returns all the fields. Of two with one path, the later holds.
func Join(all ...Fields) Fields {
	joined := Fields{}
	for _, fields := range all {
		maps.Copy(joined, fields)
	}
	return joined
}

// OnText returns a field that calls fn with a string that is not empty, still escaped.
func OnText(fn func(t *Tally, text []byte)) Field {
	return func(t *Tally, v *jsonstream.Value) {
		if v.Kind == jsonstream.String && v.Size > 0 {
			fn(t, v.Text)
		}
	}
}

// OnValue returns a field that calls fn for that one string or literal.
func OnValue(value string, fn func(*Tally)) Field {
	return func(t *Tally, v *jsonstream.Value) {
		if string(v.Text) == value {
			fn(t)
		}
	}
}

// OnObject returns a field that calls fn at the end of an object.
func OnObject(fn func(*Tally)) Field {
	return func(t *Tally, v *jsonstream.Value) {
		if v.Kind == jsonstream.Object {
			fn(t)
		}
	}
}

// OnItem returns a field that calls fn at the end of an [Item].
func OnItem(fn func(*Tally, *Item)) Field {
	return OnObject(func(t *Tally) {
		fn(t, &t.item)
		t.item = Item{Kind: t.item.Kind[:0], Model: t.item.Model[:0]}
	})
}

// OnAmount returns a field that calls fn with a number that is not negative. Some servers
// quote theirs.
func OnAmount(fn func(t *Tally, n float64)) Field {
	return func(t *Tally, v *jsonstream.Value) {
		if len(v.Text) == 0 || v.Text[0] < '0' || v.Text[0] > '9' || v.Kind == jsonstream.CutString {
			return
		}
		if n, err := strconv.ParseFloat(string(v.Text), 64); err == nil {
			fn(t, n)
		}
	}
}

// Number returns the field of a count.
func Number(c Count) Field { return OnAmount(func(t *Tally, n float64) { t.doc.counts.Set(c, n) }) }

// Summand returns the field of a count that a document has in several parts.
func Summand(c Count) Field { return OnAmount(func(t *Tally, n float64) { t.doc.counts.Add(c, n) }) }

// ItemNumber returns the field of a count of an [Item].
func ItemNumber(c Count) Field {
	return OnAmount(func(t *Tally, n float64) { t.item.Counts.Set(c, n) })
}

func keep(place func(*Tally) *[]byte) Field {
	return OnText(func(t *Tally, text []byte) {
		to := place(t)
		*to = append((*to)[:0], text...)
	})
}

// The fields of names.
var (
	// Model is the one that answered. PinnedModel is too, and holds against any later one.
	Model       = OnText((*Tally).SetModel)
	PinnedModel = OnText(func(t *Tally, text []byte) { t.pinnedModel = jsonstream.Unescape(text) })
	// EventType is looked up among the events that [NewFormat] was given.
	EventType    = keep(func(t *Tally) *[]byte { return &t.doc.kind })
	Tier         = OnText((*Tally).SetTier)
	Region       = keep(func(t *Tally) *[]byte { return &t.region })
	ImageSize    = keep(func(t *Tally) *[]byte { return &t.imageSize })
	ImageQuality = keep(func(t *Tally) *[]byte { return &t.quality })
	ItemKind     = keep(func(t *Tally) *[]byte { return &t.item.Kind })
	ItemModel    = keep(func(t *Tally) *[]byte { return &t.item.Model })
)

// Content is text for the user.
func Content(t *Tally, v *jsonstream.Value) { t.addContent(v.Size) }

// Generated is other output that is billed: reasoning, and the arguments of tools.
func Generated(t *Tally, v *jsonstream.Value) { t.generatedBytes += v.Size }

// Delta is Content or Generated, as the type of its event says.
func Delta(t *Tally, v *jsonstream.Value) { t.doc.deltaBytes += v.Size }

// Transcript is Content, except in an event with a type, which repeats earlier deltas there.
func Transcript(t *Tally, v *jsonstream.Value) { t.doc.wholeTextBytes += v.Size }

// The fields of a chat's structure.
var (
	// Choice is one of the answers to the request, or a piece of one.
	Choice = OnObject((*Tally).countChoice)
	// UsageObject marks the chunk to withhold, if that has no Choice.
	UsageObject = OnObject(func(t *Tally) { t.doc.hasUsage = true })
	// WholeCall is a tool call.
	WholeCall = OnObject((*Tally).CountCall)
	// CallPiece is a piece of one. It begins a call if it has a new CallID, or else a CallName.
	CallPiece = OnObject(func(t *Tally) {
		if t.doc.newCall {
			t.CountCall()
		}
		t.doc.newCall, t.doc.hasCallID = false, false
	})
	CallID   = OnText((*Tally).noteCallID)
	CallName = OnText(func(t *Tally, _ []byte) { t.doc.newCall = t.doc.newCall || !t.doc.hasCallID })
)

// Error is an error: an object, or its message.
func Error(t *Tally, v *jsonstream.Value) {
	if v.Kind == jsonstream.Object || v.Kind == jsonstream.String && v.Size > 0 {
		t.Fail()
		ErrorMessage(t, v)
	}
}

// ErrorType, ErrorCode and ErrorMessage describe an error, if the answer turns out to be one.
var (
	ErrorType    = describeError(func(f *failure) *[]byte { return &f.kind })
	ErrorCode    = describeError(func(f *failure) *[]byte { return &f.code })
	ErrorMessage = describeError(func(f *failure) *[]byte { return &f.message })
)

func describeError(place func(*failure) *[]byte) Field {
	return func(t *Tally, v *jsonstream.Value) {
		if len(v.Text) > 0 && string(v.Text) != "null" && !t.failed { // the first error is the cause
			to := place(&t.failure)
			*to = append((*to)[:0], v.Text...)
		}
	}
}
