package tokenstore

import (
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"slices"

	"github.com/tollgate/tollgate/internal/pattern"
)

// Models is a list of model names, and of patterns in which * is any text. It is
// immutable, and two lists are == if they have the same entries in the same order.
// The zero value is the empty list, which allows nothing.
type Models struct {
	entries pattern.List
}

// NewModels returns the list of those of its arguments that are not empty.
func NewModels(namesAndPatterns ...string) Models {
	return Models{pattern.NewList(namesAndPatterns...)}
}

// All yields the entries in their order.
func (m Models) All() iter.Seq[string] { return m.entries.All() }

// Allows reports whether name is one of the names, or matches one of the patterns.
// No pattern matches the empty name, or one with a dot segment, a comma, "?", "#"
// or a control character. Allows does not allocate.
func (m Models) Allows(name string) bool { return name != "" && m.entries.Match(name) }

// Any reports whether the list has the pattern "*".
func (m Models) Any() bool {
	for entry := range m.All() {
		if entry == pattern.Any {
			return true
		}
	}
	return false
}

// Default returns the first entry that is a name, or "" if there is none.
func (m Models) Default() string {
	for entry := range m.All() {
		if !pattern.Is(entry) {
			return entry
		}
	}
	return ""
}

// list is never nil, so that the empty list is [] in JSON.
func (m Models) list() []string { return slices.AppendSeq([]string{}, m.All()) }

// String returns the entries as a slice prints them: "[gpt-4o claude-*]".
func (m Models) String() string { return fmt.Sprint(m.list()) }

// GoString returns the call that makes the list.
func (m Models) GoString() string {
	return fmt.Sprintf("tokenstore.NewModels(%#v...)", m.list())
}

// LogValue logs the entries as a list.
func (m Models) LogValue() slog.Value { return slog.AnyValue(m.list()) }

// MarshalJSON writes an array of strings.
func (m Models) MarshalJSON() ([]byte, error) { return json.Marshal(m.list()) }

// UnmarshalJSON reads an array of strings.
func (m *Models) UnmarshalJSON(data []byte) error {
	var entries []string
	if err := json.Unmarshal(data, &entries); err != nil {
		return fmt.Errorf("tokenstore: a list of models: %w", err)
	}
	*m = NewModels(entries...)
	return nil
}
