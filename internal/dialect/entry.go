package dialect

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
	"github.com/tollgate/tollgate/internal/route"
)

// Entry is a route with its defaults applied, ready to read requests and answers.
type Entry struct {
	Route
	Dialect *Dialect
	// Format is the api_format of its events.
	Format                                   string
	Unmetered, AllowUpgrade, AllowBackground bool

	// Spec and Answers are compiled when they are first needed.
	Spec    func() *request.Spec
	Answers func() *response.Format

	pattern route.Pattern
	builtIn bool
}

// Metered reports whether a request on this route gets a usage event.
func (e *Entry) Metered() bool { return e.Action == Chat && !e.Unmetered }

// newEntry makes the entry of a route of d. If its API is not known, it gets the keys of all.
func newEntry(r Route, d *Dialect, pattern route.Pattern, known bool) *Entry {
	r.Field, r.Operation = cmp.Or(r.Field, "model"), cmp.Or(r.Operation, generation)
	return &Entry{
		Route: r, Dialect: d, Format: d.Name, pattern: pattern,
		Spec:    sync.OnceValue(func() *request.Spec { return compileSpec(r, d, known) }),
		Answers: sync.OnceValue(func() *response.Format { return compileAnswers(r, d) }),
	}
}

func compileSpec(r Route, d *Dialect, known bool) *request.Spec {
	spec := &request.Spec{
		Source: r.Model, Field: r.Field, AlsoField: r.AlsoField, StreamByDefault: r.Streams == ByDefault,
		MediaKeys: slices.Clone(d.OwnMediaKeys), Caps: r.Caps,
	}
	keys := []request.Keys{r.Keys, d.OwnKeys} // first, since those are found soonest
	for _, other := range all {
		keys = append(keys, other.Keys)
		if !known {
			keys = append(keys, other.OwnKeys)
		}
		spec.ModelHeaders = append(spec.ModelHeaders, other.ModelHeaders...)
		spec.MediaKeys = append(spec.MediaKeys, other.MediaKeys...)
		spec.SurveyKeys = request.Merge(spec.SurveyKeys, other.SurveyKeys)
		spec.SurveyHints = append(spec.SurveyHints, other.SurveyHints...)
	}
	spec.Keys = request.Merge(keys...)
	return spec
}

// compileAnswers reads what any API might say. Where two differ, the route's own holds.
func compileAnswers(r Route, d *Dialect) *response.Format {
	fields, headers, events := response.Fields{}, response.Fields{}, map[string]response.Event{}
	for _, other := range slices.Concat(all, []*Dialect{cmp.Or(d.Base, d), d}) {
		maps.Copy(fields, other.Fields)
		maps.Copy(headers, other.Headers)
		maps.Copy(events, other.Events)
	}
	maps.Copy(fields, r.Fields)
	return response.NewFormat(fields, events, headers)
}

// AccountHeaders returns the headers that must not reach an upstream, where the proxy's own
// account counts.
func AccountHeaders() []string {
	names := TokenHeaders()
	for _, d := range all {
		names = append(names, d.AccountHeaders...)
	}
	return names
}

// TokenHeaders returns every [Dialect.TokenHeader].
func TokenHeaders() (names []string) {
	for _, d := range all {
		if d.TokenHeader != "" && !slices.Contains(names, d.TokenHeader) {
			names = append(names, d.TokenHeader)
		}
	}
	return names
}

// PicksModels reports whether any API takes a name for models that the upstream chooses.
func PicksModels(model string) bool {
	return slices.ContainsFunc(all, func(d *Dialect) bool { return d.PicksModels != nil && d.PicksModels(model) })
}

// RefusesUsageOption reports whether include_usage is known to fail for r at that provider.
func RefusesUsageOption(provider string, r *http.Request, facts *request.Facts) bool {
	return slices.ContainsFunc(all, func(d *Dialect) bool {
		return d.RefusesUsageOption != nil && d.RefusesUsageOption(provider, r, facts)
	})
}
