package dashboard

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tollgate/tollgate/internal/calendar"
	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/usagestore"
)

// maxParamBytes is the length of the longest key id that a token can have.
const maxParamBytes = 2048

// view is who is asking, and what their URL selects. Pages read the stores only under its Key,
// which parse has checked against their Access.
type view struct {
	Access
	Key  string
	Zone *time.Location
	Now  time.Time
	Span span

	Section              string
	HasTokens, HasLimits bool

	request   *http.Request
	params    url.Values
	malformed bool // a parameter has been lost, and with it perhaps a filter
}

func (h *handler) newView(r *http.Request, access Access) *view {
	v := &view{
		Access: access, Key: access.root(), Zone: h.Zone, Now: time.Now(),
		HasTokens: h.Tokens != nil, HasLimits: h.Limits != nil,
		request: r.WithContext(r.Context()), params: url.Values{}, // a copy, whose body may be replaced
	}
	// What was typed into a form is tidied. A link is exact, since a name may end in a space.
	query, err := url.ParseQuery(r.URL.RawQuery)
	v.malformed = err != nil
	for _, name := range paramNames {
		value := query.Get(name)
		if query.Has("typed") {
			if value = strings.TrimSpace(value); name == "key" {
				value = strings.TrimRight(value, "/")
			}
		}
		if value != "" {
			v.params.Set(name, value)
		}
	}
	return v
}

// The parameters of a URL, by how far links carry them.
var (
	sharedParams  = []string{"key", "zone", "range", "from", "to"} // to every page
	pageParams    = []string{"page", "model", "provider", "user", "outcome", "id", "at", "unit", "per", "measure", "by", "step"}
	passingParams = []string{"before", "skip", "done", "format", "rows", "asset"} // nowhere
	paramNames    = slices.Concat(sharedParams, pageParams, passingParams)
)

// parse checks the parameters that all pages share.
func (v *view) parse() (err error) {
	if v.malformed {
		err = invalid("The address is malformed: write %% as %%25, and ; as %%3B.")
	}
	for name := range v.params {
		if text := v.Param(name); len(text) > maxParamBytes || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			v.params.Del(name)
			err = invalid("The value of %q is too long, or is not text.", name)
		}
	}
	if key := v.Param("key"); key != "" && !v.sees(key) {
		v.params.Del("key")
		return forbidden("You can see " + v.Under + " and the keys under it, and no others.")
	}
	v.Key = cmp.Or(v.Param("key"), v.Key)
	if err != nil {
		return err
	}
	if name := v.Param("zone"); name != "" {
		zone, err := calendar.LoadZone(name)
		if err != nil {
			return invalid("%q is not a time zone, such as Europe/Berlin or UTC.", name)
		}
		v.Zone = zone
	}
	v.Now = v.Now.In(v.Zone)
	v.Span, err = parseSpan(v.Param("range"), v.Param("from"), v.Param("to"), v.Now)
	return err
}

func (v *view) reads() bool {
	return v.request.Method == http.MethodGet || v.request.Method == http.MethodHead
}

// filter selects the events of the view's key, range, model and provider.
func (v *view) filter() usagestore.Filter {
	return usagestore.Filter{Under: v.Key, Since: v.Span.Since, Until: v.Span.Until, Model: v.Param("model"), Provider: v.Param("provider")}
}

// skip returns how many rows come before this page of a list.
func (v *view) skip() (int, error) {
	const most = 100_000
	n, err := strconv.Atoi(cmp.Or(v.Param("skip"), "0"))
	if err != nil || n < 0 || n > most {
		return 0, invalid("A list cannot begin at row %q.", v.Param("skip"))
	}
	return n, nil
}

// Param returns a parameter of the URL.
func (v *view) Param(name string) string { return v.params.Get(name) }

// With links to the first page of this view, changed by pairs of a name and a value.
func (v *view) With(pairs ...string) string { return link(v.kept(sharedParams, pageParams), pairs...) }

// To links to another page, for the same key, range and zone unless pairs change those.
func (v *view) To(page string, pairs ...string) string {
	return link(v.kept(sharedParams), append([]string{"page", page}, pairs...)...)
}

// Hidden returns the fields that a form needs to keep this view, beside those that it shows.
func (v *view) Hidden(shown ...string) url.Values {
	values := v.kept(sharedParams, pageParams)
	for _, name := range shown {
		values.Del(name)
	}
	values.Set("typed", "1")
	return values
}

func (v *view) kept(lists ...[]string) url.Values {
	values := url.Values{}
	for _, names := range lists {
		for _, name := range names {
			if v.params.Has(name) {
				values[name] = v.params[name]
			}
		}
	}
	return values
}

// link returns a URL that is only a query, and so stays wherever the dashboard is mounted. An empty
// value in pairs removes its name.
func link(values url.Values, pairs ...string) string {
	if values == nil {
		values = url.Values{}
	}
	for pair := range slices.Chunk(pairs, 2) {
		if values.Del(pair[0]); pair[1] != "" {
			values.Set(pair[0], pair[1])
		}
	}
	return "?" + values.Encode()
}

// choice is one of several links, of which one is the current page.
type choice struct {
	Label, Link string
	Current     bool
}

// Trail leads from the top of what the viewer sees down to the view's key.
func (v *view) Trail() (trail []choice) {
	const most = 12
	for key := range keytree.Path(v.Key) {
		if !v.sees(key) || len(trail) >= most && key != v.Key {
			continue
		}
		label := key
		if len(trail) > 0 {
			label = lastSegment(key)
		}
		trail = append(trail, choice{cmp.Or(label, "All keys"), v.With("key", key, "by", ""), key == v.Key})
	}
	return trail
}

func lastSegment(key string) string { return cmp.Or(key[strings.LastIndexByte(key, '/')+1:], key) }
