// Package dialect knows the APIs. Each has one file, which says what its routes are, where
// its requests name a model, where its answers report usage, and how its errors and model
// lists look. A file registers itself, so no other needs to change for a new API.
//
// What one API says of keys and fields holds on the routes of all, unless it is marked as its
// own. That is because the upstream may be a gateway, which speaks a mix.
package dialect

import (
	"net/http"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// Dialect is one API, or what some servers add to one.
type Dialect struct {
	// Name is the api_format of events, and what a user's route calls the API.
	Name string
	// Base supplies the Name, OwnKeys, Error and Models that the dialect leaves out.
	Base   *Dialect
	Routes []Route
	// Claims reports whether a request that has no route, or a [Route.Shared] one, comes from
	// a client of this API.
	Claims func(*http.Request) bool

	// TokenHeader and TokenParameter are where its clients put their key, if not in
	// Authorization or X-Api-Key.
	TokenHeader, TokenParameter string
	// AccountHeaders say who the client is to the provider, or choose its account or tier there.
	// They are removed from every request.
	AccountHeaders []string
	// DropParameter reports whether a query parameter is to be removed on its routes.
	DropParameter func(name, value string) bool

	// Keys matter in a request to any API, and OwnKeys on the routes of this one.
	Keys, OwnKeys request.Keys
	ModelHeaders  []string
	// MediaKeys hold an image, a sound or a file, which an estimate leaves out.
	MediaKeys, OwnMediaKeys []string
	// SurveyKeys lead to its pictures and cache marks, and SurveyHints are as in [request.Spec].
	SurveyKeys  request.Keys
	SurveyHints []string
	// Spellings returns the one or two names that a model has on its routes. Resource is a prefix
	// that a granted name may have beside.
	Spellings func(model string) (name, other string)
	Resource  string
	// PicksModels reports whether a name stands for models that the upstream chooses.
	PicksModels func(model string) bool
	// RefusesUsageOption reports whether a provider would refuse a request with include_usage.
	RefusesUsageOption func(provider string, r *http.Request, facts *request.Facts) bool

	// Fields, Events and Headers say what the parts of an answer mean.
	Fields, Headers response.Fields
	Events          map[string]response.Event
	// PriceRequested means that the name in the request says more about the price than the one
	// in the answer does.
	PriceRequested bool

	// Error returns the body of a refusal, to be marshalled, and may set headers.
	Error func(header http.Header, r Refusal) any
	// Quotas are its rate-limit headers, if it has any. They go with its Error.
	Quotas *QuotaHeaders
	// Models returns the body of a model list, and Model that of one entry.
	Models func(r *http.Request, ids []string) any
	Model  func(r *http.Request, id string) any
}

// Spell applies Spellings, if the dialect has any.
func (d *Dialect) Spell(model string) (name, other string) {
	if d.Spellings == nil {
		return model, ""
	}
	return d.Spellings(model)
}

// Action is what a request asks for.
type Action string

// The actions. Package authorizer documents all but the last.
const (
	Chat      Action = "chat"
	Show      Action = "show"
	Models    Action = "models"
	Version   Action = "version"
	Manifest  Action = "manifest"
	AgentCard Action = "a2a_card"
	Heartbeat Action = "heartbeat" // needs no token, and is answered with an empty 200
)

// Route is one kind of request.
type Route struct {
	Method, Path string
	Action       Action
	Model        request.Source
	// Field holds the model, and is "model" by default. AlsoField is a second key for it.
	Field, AlsoField string
	// ModelPrefix goes before the value of the path's wildcard to make the model's name.
	ModelPrefix string
	// Default says what becomes of a request that names no model.
	Default Default
	// Shared means that another API has the same path, and the request is ours only if
	// [Dialect.Claims] says so.
	Shared bool
	*Operation
}

// Default is what becomes of a request that names no model.
type Default int

// The defaults.
const (
	Insert   Default = iota // the token's model is written into it
	Assume                  // it counts as one for the token's model, for which it has no place
	Optional                // it passes as it is, to a default that is free
)

// Operation is what a route does with a model. Several routes may share one.
type Operation struct {
	Unit    Unit
	Streams Streams
	// UsageOption means that a stream reports its usage only when the request has
	// stream_options.include_usage.
	UsageOption bool
	// OpenEnded means that a stream has no last event by which to tell that it is whole.
	OpenEnded bool
	// NoOutput means that it generates no tokens.
	NoOutput bool
	// Caps are the places where a request caps its output.
	Caps []request.Cap
	// Samples is how many results a request gets that does not say. Zero is one.
	Samples int64
	// Keys and Fields are added to those of the dialects.
	Keys   request.Keys
	Fields response.Fields
}

// Unit is what an operation is billed in, if its answer reports no tokens.
type Unit int

// The units.
const (
	Tokens     Unit = iota
	Documents       // that are ranked
	Seconds         // of audio that is transcribed
	Characters      // that are spoken
	Images          // that are generated
	Nothing
)

// Streams says when the answer of an operation is a stream.
type Streams int

// When an answer is a stream.
const (
	OnRequest Streams = iota // if the body has "stream": true
	ByDefault                // unless it has "stream": false
	Always
	Never
)

// all is the registered dialects.
var all []*Dialect

// register adds a dialect, and returns it.
func register(d Dialect) *Dialect {
	if base := d.Base; base != nil {
		d.OwnKeys = request.Merge(base.OwnKeys, d.OwnKeys)
		if d.Name == "" {
			d.Name = base.Name
		}
		if d.Error == nil {
			d.Error, d.Quotas = base.Error, base.Quotas
		}
		if d.Models == nil {
			d.Models, d.Model = base.Models, base.Model
		}
	}
	all = append(all, &d)
	return &d
}

// run returns a route that runs a model.
func run(path string, model request.Source, op *Operation) Route {
	return Route{Method: http.MethodPost, Path: path, Action: Chat, Model: model, Operation: op}
}

// ask returns a route that asks about a model, or counts tokens, and costs nothing.
func ask(path string, model request.Source) Route {
	return Route{Method: http.MethodPost, Path: path, Action: Show, Model: model}
}

// get returns a route that has no body.
func get(path string, action Action, model request.Source) Route {
	return Route{Method: http.MethodGet, Path: path, Action: action, Model: model}
}
