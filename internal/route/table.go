package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Table finds the route of a request.
type Table struct {
	exact map[key]*Entry
	wild  []*Entry // in order of precedence
}

type key struct{ method, path string }

// NewTable returns the built-in routes and the added ones, which may replace them.
func NewTable(added []Route) (*Table, error) {
	entries := builtIn()
	for i, r := range added {
		e, err := newEntry(r)
		if err != nil {
			return nil, fmt.Errorf("Routes[%d]: %w", i, err)
		}
		entries = append(entries, e)
	}

	t := &Table{exact: map[key]*Entry{}}
	for _, e := range entries {
		e.Field = cmp.Or(e.Field, "model")
		e.Format = cmp.Or(e.Format, OpenAI)
		if strings.Contains(e.Path, "{") {
			e.segments = strings.Split(e.Path, "/")
			t.wild = slices.Insert(t.wild, 0, &e)
		} else {
			t.exact[key{e.Method, e.Path}] = &e
		}
	}
	return t, nil
}

func newEntry(r Route) (Entry, error) {
	r.Method = strings.ToUpper(r.Method)
	field := cmp.Or(r.Field, "model")
	switch {
	case r.Method == "":
		return Entry{}, errors.New("its Method is required")
	case !strings.HasPrefix(r.Path, "/") || path.Clean(r.Path) != r.Path:
		return Entry{}, fmt.Errorf("its Path %q is not a clean, absolute path", r.Path)
	case !validWildcards(r.Path):
		return Entry{}, fmt.Errorf("its Path %q has a wildcard that is neither a whole {segment} nor a final {rest...}", r.Path)
	case r.Model < InJSON || r.Model > Anonymous:
		return Entry{}, errors.New("its Model must say where the model is named, or be NoModel or Anonymous")
	case r.Model == InPath && !strings.Contains(r.Path, "{"+field+"}") && !strings.Contains(r.Path, "{"+field+"...}"):
		return Entry{}, fmt.Errorf("its Path %q has no wildcard {%s}", r.Path, field)
	}

	e := Entry{Route: r, Action: Chat}
	switch r.Model {
	case NoModel:
		e.Action = Version // needs a valid token and nothing more
	case Anonymous:
		e.Action = AgentCard
	default:
		// The same API under another prefix, such as Azure's.
		e.StreamOptions = strings.HasSuffix(r.Path, "/completions")
		e.Documents = strings.HasSuffix(r.Path, "/rerank")
	}
	return e, nil
}

func validWildcards(pattern string) bool {
	segments := strings.Split(pattern, "/")
	for i, s := range segments {
		name, _, rest := wildcard(s)
		if strings.ContainsAny(name, "{}") || rest && i != len(segments)-1 {
			return false
		}
	}
	return true
}

// wildcard parses one segment of a pattern. A literal is its own name.
func wildcard(segment string) (name string, wild, rest bool) {
	if len(segment) < 3 || segment[0] != '{' || segment[len(segment)-1] != '}' {
		return segment, false, false
	}
	name, rest = strings.CutSuffix(segment[1:len(segment)-1], "...")
	return name, true, rest
}

// Match is the route of one request.
type Match struct {
	*Entry
	// PathModel is the model that the path names.
	PathModel string
	// Unclean means that the path is not the route's as written, but an upstream
	// might take it so: it has dot segments, stray slashes or needless escapes.
	Unclean bool
}

// Match finds the route of r. HEAD goes where GET does, unless it has a route.
func (t *Table) Match(r *http.Request) (Match, bool) {
	m, ok := t.match(r.Method, r.URL)
	if !ok && r.Method == http.MethodHead {
		return t.match(http.MethodGet, r.URL)
	}
	return m, ok
}

func (t *Table) match(method string, u *url.URL) (Match, bool) {
	clean := path.Clean(u.Path)
	if e, ok := t.exact[key{method, clean}]; ok {
		return Match{Entry: e, Unclean: clean != u.Path || u.RawPath != ""}, true
	}
	segments := strings.Split(path.Clean(u.EscapedPath()), "/")
	for _, e := range t.wild {
		if e.Method != method {
			continue
		}
		if model, ok := e.matchSegments(segments); ok {
			// Some servers read a backslash as a slash, or cut a segment at ";".
			return Match{Entry: e, PathModel: model, Unclean: clean != u.Path || strings.ContainsAny(clean, `\;`)}, true
		}
	}
	return Match{}, false
}

func (e *Entry) matchSegments(escaped []string) (model string, ok bool) {
	for i, pattern := range e.segments {
		if i == len(escaped) {
			return "", false
		}
		name, wild, rest := wildcard(pattern)
		if rest {
			escaped = append(escaped[:i:i], strings.Join(escaped[i:], "/"))
		}
		switch {
		case !wild && escaped[i] != name:
			return "", false
		case wild && name == e.Field:
			model, _ = url.PathUnescape(escaped[i]) // EscapedPath is always well formed
		}
	}
	return model, len(escaped) == len(e.segments)
}

// FormatOf guesses the protocol of a request that has no route.
func FormatOf(r *http.Request) string {
	if strings.HasPrefix(r.URL.Path, "/api/") {
		return Ollama
	}
	return OpenAI
}
