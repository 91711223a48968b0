package dialect

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/route"
)

// Table finds the route of a request.
type Table struct {
	routes, shared route.Table[*Entry]
}

var builtIn = sync.OnceValue(func() (entries []*Entry) {
	for _, d := range all {
		for _, r := range d.Routes {
			e := newEntry(r, d, route.MustParse(r.Path), true)
			e.builtIn = true
			entries = append(entries, e)
		}
	}
	return entries
})

// BuiltIn returns the table of the built-in routes alone.
var BuiltIn = sync.OnceValue(func() *Table {
	t, _ := NewTable[int, UserRoute[int]](nil) // only an added route can be wrong
	return t
})

// UserRoute has the fields of authorizer.Route, which documents them.
type UserRoute[Source ~int] = struct {
	Method, Path    string
	Model           Source
	Field           string
	Format          string
	Like            string
	Unmetered       bool
	AllowUpgrade    bool
	AllowBackground bool
}

// NewTable returns the built-in routes and the added ones, which may replace them.
func NewTable[Source ~int, R ~UserRoute[Source]](added []R) (*Table, error) {
	t := &Table{}
	// Of two built-in routes that match, the one that its file lists first holds.
	for _, e := range slices.Backward(builtIn()) {
		if e.Shared {
			t.shared.Add(e.Method, e.pattern, e)
		} else {
			t.routes.Add(e.Method, e.pattern, e)
		}
	}
	for i, r := range added {
		e, err := userEntry(UserRoute[Source](r))
		if err != nil {
			return nil, fmt.Errorf("Routes[%d]: %w", i, err)
		}
		t.routes.Add(e.Method, e.pattern, e)
	}
	return t, nil
}

func userEntry[Source ~int](u UserRoute[Source]) (*Entry, error) {
	r := Route{Method: strings.ToUpper(u.Method), Path: u.Path, Action: Chat, Model: request.Source(u.Model), Field: cmp.Or(u.Field, "model")}
	pattern, err := route.Parse(r.Path)
	switch {
	case r.Method == "":
		return nil, errors.New("its Method is required")
	case err != nil:
		return nil, fmt.Errorf("its Path %q %w", r.Path, err)
	case r.Model < request.InJSON || r.Model > request.Anonymous:
		return nil, errors.New("its Model must say where the model is named, or be NoModel or Anonymous")
	case r.Model == request.InPath && !pattern.Has(r.Field):
		return nil, fmt.Errorf("its Path %q has no wildcard {%s}", r.Path, r.Field)
	case r.Model == request.NoModel:
		r.Action = Version // needs a valid token and nothing more
	case r.Model == request.Anonymous:
		r.Action = AgentCard
	}

	d, named := byName(u.Format)
	like := findEntry(func(e *Entry) bool { return e.Action == Chat && e.Path == u.Like })
	if u.Like == "" { // the same API under another prefix
		like = findEntry(func(e *Entry) bool {
			return e.Action == Chat && e.Format == d.Name && pattern.End() != "" && e.pattern.End() == pattern.End()
		})
	}
	switch {
	case like != nil:
		d, r.Operation = like.Dialect, like.Operation
	case u.Like != "":
		return nil, fmt.Errorf("its Like %q is not the path of a built-in route that runs a model", u.Like)
	case r.Model == request.InForm:
		r.Operation = &Operation{Unit: Seconds, OpenEnded: true}
	default:
		r.Operation = &Operation{OpenEnded: true, Keys: request.Keys{samplesKey}}
	}

	e := newEntry(r, d, pattern, named || u.Like != "")
	e.Format = cmp.Or(u.Format, d.Name)
	e.Unmetered, e.AllowUpgrade, e.AllowBackground = u.Unmetered, u.AllowUpgrade, u.AllowBackground
	return e, nil
}

// byName returns the API of that name, or else OpenAI's.
func byName(name string) (*Dialect, bool) {
	for _, d := range all {
		if name != "" && strings.EqualFold(d.Name, name) && (d.Base == nil || d.Base.Name != d.Name) {
			return d, true
		}
	}
	return openAI, false
}

func findEntry(wanted func(*Entry) bool) *Entry {
	if i := slices.IndexFunc(builtIn(), wanted); i >= 0 {
		return builtIn()[i]
	}
	return nil
}

// Match is the route of one request.
type Match struct {
	*Entry
	// PathModel and Region are what the path names.
	PathModel, Region string
	// Unclean means that an upstream might take the path for another than we do.
	Unclean bool
}

// Match finds the route of r, as if it had that method. HEAD goes where GET does, unless it
// has a route.
func (t *Table) Match(method string, r *http.Request) (Match, bool) {
	found, ok := t.routes.Match(method, r.URL)
	if !ok && method == http.MethodHead {
		return t.Match(http.MethodGet, r)
	}
	if !ok {
		return Match{}, false
	}
	if found.Value.builtIn && found.Value.Action == Models {
		if other, ok := t.shared.Match(method, r.URL); ok && other.Value.Dialect.Claims(r) {
			found = other
		}
	}

	m := Match{Entry: found.Value, Unclean: found.Unclean}
	for _, w := range found.Wildcards {
		switch {
		case w.Name == m.Field:
			m.PathModel = m.ModelPrefix + w.Value
		case m.builtIn && strings.ContainsAny(w.Value, "/?#%"): // decoded too early, it would be another path
			m.Unclean = true
		case w.Name == "location":
			m.Region = strings.ToLower(w.Value)
		}
	}
	return m, true
}

// API returns the API that the client of r speaks, which is a guess if r has no route.
func (m Match) API(r *http.Request) *Dialect {
	if m.Entry != nil {
		return m.Dialect
	}
	if i := slices.IndexFunc(all, func(d *Dialect) bool { return d.Claims != nil && d.Claims(r) }); i >= 0 {
		return all[i]
	}
	return openAI
}
