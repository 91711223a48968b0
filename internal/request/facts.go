package request

import (
	"iter"
	"math"
	"strconv"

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
	// MaxOutput is the largest cap on the tokens of one answer, or zero.
	MaxOutput int64
	// Prompts is how many it has, and Choices how many answers it asks to each. Zero is one.
	Prompts, Choices int64

	// Documents are those to rank, and Characters those to speak.
	Documents, Characters int64
	// ImageSize and ImageQuality are those of images to generate, and ImageModel is the model
	// of a tool that generates them.
	ImageSize, ImageQuality, ImageModel string
	// Containers counts the existing ones in which code is to run.
	Containers int64

	// EndUser is the person for whom the client makes the request.
	EndUser     string
	endUserRank int
}

// Fact takes the value of a key. It is called for every spelling and every repeat of the key,
// and must assume that an upstream takes whichever costs most.
type Fact func(f *Facts, value jsontext.Value)

// Largest returns the fact of a whole number, of which the largest holds.
func Largest(field func(*Facts) *int64) Fact {
	return func(f *Facts, value jsontext.Value) {
		const most = 1e9
		if value.Kind() == '"' { // as a form has it, and as some upstreams take it
			value = value[1 : len(value)-1]
		}
		if n, err := strconv.ParseFloat(string(value), 64); err == nil && n > 0 {
			*field(f) = max(*field(f), int64(math.Min(n, most)))
		}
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
