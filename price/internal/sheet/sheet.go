// Package sheet reads price lists of every format into one plain form, and writes that form
// in tollgate's own format. Package price makes lists from it, and the generator of the
// built-in list merges it.
package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Sheet is a price list.
type Sheet struct {
	// Sections is keyed by canonical provider. The section "" holds for every provider.
	Sections map[string]*Section
	// Skipped names the entries of a public list that have no usable price, with the reason.
	Skipped []string
}

// Section is one provider's part of a list.
type Section struct {
	// Models has each model's rows. Of those whose conditions hold, the last applies.
	Models map[string][]*Row
	// Markup is a multiplier, or 0 if there is none.
	Markup float64
}

// Row is a price or an alias, with the conditions under which it holds.
type Row struct {
	Rates  Rates
	Alias  Alias
	When   When
	Region string
	Source string
	// Mode is the kind of model, where the list says: "chat", "embedding".
	Mode string
	// Where locates the row in its file, for errors.
	Where Where
}

// Where is a line's number, or the name of an entry in a JSON list.
type Where struct {
	Line  int
	Entry string
}

// Wrap adds the place to an error.
func (w Where) Wrap(err error) error {
	if w.Entry != "" {
		return fmt.Errorf("entry %q: %w", w.Entry, err)
	}
	return fmt.Errorf("line %d: %w", w.Line, err)
}

// Rates has a price's numbers under the keys of tollgate's format, such as "input",
// "input@200000" and "tier.flex".
type Rates map[string]float64

// LongKey returns the key of a rate that applies above a number of input tokens.
func LongKey(key string, above int64) string { return key + "@" + strconv.FormatInt(above, 10) }

// HasLongRate reports whether a rate can be given for long inputs. Others rise in proportion.
func HasLongRate(key string) bool {
	return key == "input" || key == "output" || key == "cache_read" || key == "cache_write" || key == "cache_write_1h"
}

// isBase reports whether a key is a rate that can make up a price by itself.
func isBase(key string) bool {
	switch key {
	case "input", "output", "input_audio", "input_image", "output_audio", "output_image",
		"audio_minute", "document", "search_unit", "characters", "image", "request":
		return true
	}
	return strings.HasPrefix(key, "image.")
}

func (r Rates) hasBase() bool {
	for key := range r {
		if isBase(key) {
			return true
		}
	}
	return false
}

// Charges reports whether the model's own work costs anything.
func (r Rates) Charges() bool {
	for key, value := range r {
		if isBase(key) && value > 0 {
			return true
		}
	}
	return false
}

// Alias names the model whose price applies. An empty Provider is the one that was asked for.
type Alias struct{ Provider, Model string }

// Section returns a canonical provider's section, and adds it if it is missing.
func (s *Sheet) Section(provider string) *Section {
	if s.Sections == nil {
		s.Sections = map[string]*Section{}
	}
	if s.Sections[provider] == nil {
		s.Sections[provider] = &Section{Models: map[string][]*Row{}}
	}
	return s.Sections[provider]
}

// Claim gives rows to a model that has none yet.
func (s *Section) Claim(model string, rows []*Row) {
	if _, taken := s.Models[model]; !taken {
		s.Models[model] = rows
	}
}

// isJSONArray tells the start of an array of objects from a heading such as "[openai]".
func isJSONArray(data []byte) bool {
	inside, ok := bytes.CutPrefix(data, []byte("["))
	return ok && bytes.IndexAny(bytes.TrimSpace(inside), "{]") == 0
}

// Parse reads a list in tollgate's format, genai-prices' or LiteLLM's.
func Parse(data []byte) (*Sheet, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	switch start := bytes.TrimSpace(data); {
	case len(start) == 0:
		return nil, errors.New("the list is empty")
	case start[0] == '{':
		return parseLiteLLM(data)
	case isJSONArray(start):
		return parseGenAI(data)
	default:
		return ParseText(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))
	}
}

// decodeList decodes the outermost level of a JSON list. A syntax error gets its line.
func decodeList[T []jsontext.Value | map[string]jsontext.Value](data []byte) (list T, err error) {
	// LiteLLM's own file has had repeated keys.
	err = json.Unmarshal(data, &list, jsontext.AllowDuplicateNames(true))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		before := data[:min(int(syntax.ByteOffset), len(data))]
		return nil, Where{Line: 1 + bytes.Count(before, []byte("\n"))}.Wrap(err)
	}
	if err == nil && len(list) == 0 {
		return nil, errors.New("the list is empty")
	}
	return list, err
}

// checkNumber rejects what cannot be a price.
func checkNumber(key string, value float64) error {
	if value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
		return fmt.Errorf("%s is %v, but must be finite and not negative", key, value)
	}
	return nil
}

// Round keeps a number of significant digits, which removes the error of converting a unit.
func Round(value float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', digits-1, 64), 64)
	return rounded
}

func isText(line string) bool { return utf8.ValidString(line) && !strings.ContainsRune(line, 0) }
