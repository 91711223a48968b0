package request

import (
	"errors"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// Facts is what the keys of a request tell, beside its models.
type Facts struct {
	// Indirect means that the request picks models without naming them.
	Indirect bool
	// Background means that its answer comes before its work is done.
	Background bool
	// OtherAccount means that it chooses who pays the upstream.
	OtherAccount bool
	// HidesUsage means that it asks for an answer without some of its parts.
	HidesUsage bool
	// DataSources means that it has the upstream search the client's own data.
	DataSources bool

	// Reasoning means that it asks the model to think first.
	Reasoning bool
	// MaxOutput is the largest cap on the tokens of one answer, or zero. [Facts.Cap] says whether
	// it holds. ExtraOutput may be billed on top of it.
	MaxOutput, ExtraOutput int64
	cap                    capSighting
	// Prompts is how many it has, and Choices how many answers it asks to each. Zero is one.
	Prompts, Choices int64
	// Instances and Samples are the same, where the answer does not show them as choices.
	Instances, Samples int64
	// Fast means that it may ask for a faster model at a higher price.
	Fast bool
	// Fallbacks counts the further models that may each take the whole request.
	Fallbacks int64
	Tools     Tools

	// Documents are those to rank, and Characters those to speak.
	Documents, Characters int64
	// SharedBytes is the size of what is read with each document or prompt, as a query is.
	SharedBytes int64
	// ImageSize and ImageQuality are those of images to generate, and ImageModel is the model
	// of a tool that generates them.
	ImageSize, ImageQuality, ImageModel string
	// Containers counts the existing ones in which code is to run.
	Containers int64

	// EndUser is the person for whom the client makes the request.
	EndUser     string
	endUserRank int

	// Surveyed is where the facts of a spec's SurveyKeys write. See [Request.Survey].
	Surveyed Survey
}

// Tools is what the tools of a request tell.
type Tools struct {
	// Any means that there are tools. The other flags are for those that the provider runs.
	Any, Search, Code, Images bool
	// BuiltIn counts those that the provider defines, and so explains to the model. Hosted counts
	// those that it runs, after each use of which the model reads the conversation again.
	BuiltIn, Hosted int64
	// Steps counts those that run a model on the whole conversation, as an advisor does. It misses
	// one that leaves its model to the upstream, so Delegates counts the types that can do that.
	Steps, Delegates int64
	// MaxUses is the largest cap on the uses of a tool, and MaxOutput that on the tokens of a step.
	MaxUses, MaxOutput int64
}

// Fact takes the value of a key. It is called for every spelling and every repeat of the key,
// and must assume that an upstream takes whichever costs most.
type Fact func(f *Facts, value jsontext.Value)

// Largest returns the fact of a whole number, of which the largest holds.
func Largest(field func(*Facts) *int64) Fact {
	return func(f *Facts, value jsontext.Value) { *field(f) = max(*field(f), count(value)) }
}

// count returns the largest whole number that an upstream might take a value for, up to a
// billion. It is zero for what is not a positive number.
func count(value jsontext.Value) int64 {
	const most = 1e9
	var text string
	switch value.Kind() {
	case '0':
		text = string(value)
	case '"': // as a form has it, and as servers in Python take it
		text = strings.ReplaceAll(strings.TrimSpace(string(Text(value))), "_", "")
	default:
		return 0
	}
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case errors.Is(err, strconv.ErrRange), n < math.MinInt32: // which may wrap around
		return most
	case err == nil && n > 0:
		return int64(math.Ceil(min(n, most)))
	default:
		return 0
	}
}

// EndUser returns the fact of a key that names the end user. A lower rank goes first.
func EndUser(rank int) Fact {
	return func(f *Facts, value jsontext.Value) {
		if name := Name(value); name != "" && (f.EndUser == "" || rank < f.endUserRank) {
			f.EndUser, f.endUserRank = name, rank
		}
	}
}

// Text returns the text of a string, and nil for any other value.
func Text(value jsontext.Value) []byte {
	if value.Kind() != '"' {
		return nil
	}
	text, _ := jsonstream.Unquote(value) // invalid Unicode becomes U+FFFD
	return text
}

// Name is [Text] for a value that is kept, and so is cut to more than any column takes.
func Name(value jsontext.Value) string {
	text := Text(value)
	return string(text[:min(len(text), maxModelBytes)])
}

// Elements yields the kind of each element of an array, and nothing for any other value.
func Elements(value jsontext.Value) iter.Seq[jsontext.Kind] {
	return func(yield func(jsontext.Kind) bool) {
		if value.Kind() != '[' {
			return
		}
		_ = decode(value, func(dec *jsontext.Decoder) error { // the value is valid
			_, err := dec.ReadToken()
			for err == nil && dec.PeekKind() != ']' && yield(dec.PeekKind()) {
				err = dec.SkipValue()
			}
			return err
		})
	}
}
