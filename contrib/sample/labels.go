// Package sample turns what the meter observes into labels and amounts that are safe to give to
// any metrics library, whatever clients send.
//
// Clients name models, and a series cannot be taken back. So a model gets a label of its own only
// once an upstream has served it, and until then it counts as [Other]. Since some upstreams serve
// any name, two more rules keep room for the real ones. Models without a price have places of
// their own. And a key id takes a place only while it has fewer than are free: the first to send
// junk gets half of them at most, the second a quarter, and so on.
package sample

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tollgate/tollgate/internal/safelog"
	"github.com/tollgate/tollgate/meter"
)

// The values that stand in for a name.
const (
	Other   = "other"   // for one that has no label of its own
	Unknown = "unknown" // for one that is empty
)

const (
	defaultMaxModels = 200
	maxProviders     = 64
	maxVersions      = 4 // the models that answer for one requested model
	maxNameBytes     = 256
)

// Config configures a [Labeler]. Nothing is required.
type Config struct {
	// MaxModels is the number of places for models with a price, and 200 by default. Those without
	// have half as many more. A model takes one place for each provider and operation.
	MaxModels int
	// Models always have labels of their own, also before they are first served. They take no places.
	Models []string
	// Logger hears when a served model first finds no place. Nil means [slog.Default].
	Logger *slog.Logger
}

// Labels is the labels of a request. Its strings are valid UTF-8, and keep no request's memory alive.
type Labels struct {
	Operation meter.Operation
	Provider  string
	// Model is the one that was requested. ResponseModel is the one that answered, or empty if
	// the request failed or its Model is Other.
	Model, ResponseModel string
	// Error is empty for a success. Otherwise it is a common status such as "429", the class of
	// another such as "4xx", or "incomplete" for an answer that began well and then failed.
	Error string
}

// Labeler remembers which names have labels. It is safe for concurrent use.
type Labeler struct {
	pinned map[string]bool
	logger *slog.Logger

	// These are read without the lock, and changed under it.
	providers *xsync.Map[string, string]
	models    *xsync.Map[modelKey, *model]

	mu                                           sync.Mutex
	providerPlaces, pricedPlaces, unpricedPlaces places
	warned                                       bool
}

type modelKey struct {
	operation       meter.Operation
	provider, model string
}

// NewLabeler returns a labeler.
func NewLabeler(config Config) (*Labeler, error) {
	if config.MaxModels < 0 {
		return nil, errors.New("MaxModels is negative")
	}
	most := cmp.Or(config.MaxModels, defaultMaxModels)
	l := &Labeler{
		pinned:         map[string]bool{},
		logger:         safelog.New(config.Logger),
		providers:      xsync.NewMap[string, string](),
		models:         xsync.NewMap[modelKey, *model](),
		providerPlaces: newPlaces(maxProviders),
		pricedPlaces:   newPlaces(most),
		unpricedPlaces: newPlaces((most + 1) / 2),
	}
	for _, name := range config.Models {
		if !isFit(name) {
			return nil, errors.New("Models has " + strconv.Quote(name) + ", which is too long or not plain text")
		}
		l.pinned[name] = true
	}
	return l, nil
}

// Of returns the labels of a request.
func (l *Labeler) Of(o *meter.Observation) Labels {
	e := &o.Event
	set := Labels{Operation: o.Operation, Provider: l.provider(o), Model: Other, Error: errorOf(e.StatusCode, e.OK)}
	served := set.Error == ""

	key := modelKey{set.Operation, set.Provider, cmp.Or(e.RequestedModel, e.Model, Unknown)}
	m, ok := l.models.Load(key)
	if !ok && (served || l.pinned[key.model]) && isFit(key.model) {
		m = l.addModel(key, o)
	}
	if m != nil {
		set.Model = m.name
		if served {
			set.ResponseModel = m.version(cmp.Or(e.Model, Unknown))
		}
	}
	return set
}

// provider needs no success, since it is the operator who names providers. It is bounded all
// the same: Config.Attribute may take the name from a request.
func (l *Labeler) provider(o *meter.Observation) string {
	name := cmp.Or(o.Event.Provider, Unknown)
	if label, ok := l.providers.Load(name); ok {
		return label
	}
	if !isFit(name) {
		return Other
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, ok := l.providers.Load(name); !ok && !l.providerPlaces.take(o.Event.APIKeyID) {
		return Other
	}
	name = strings.Clone(name)
	l.providers.Store(name, name)
	return name
}

// addModel returns nil if there is no place for the model.
func (l *Labeler) addModel(key modelKey, o *meter.Observation) *model {
	m, warn := l.place(key, o)
	if warn {
		l.logger.Warn(`metrics: a model has no place, and counts as "other"; list it in Models, or raise MaxModels`,
			"provider", key.provider, "model", key.model)
	}
	return m
}

func (l *Labeler) place(key modelKey, o *meter.Observation) (m *model, warn bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m, ok := l.models.Load(key); ok {
		return m, false
	}
	places := &l.pricedPlaces
	if o.Unpriced {
		places = &l.unpricedPlaces
	}
	if !l.pinned[key.model] && !places.take(o.Event.APIKeyID) {
		warn, l.warned = !l.warned, true
		return nil, warn
	}
	key.model = strings.Clone(key.model)
	m = &model{name: key.model}
	l.models.Store(key, m)
	return m, false
}

// isFit reports whether a name can be a label as it is.
func isFit(name string) bool {
	return len(name) <= maxNameBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// commonStatuses have labels of their own. 499 is a client that left before the answer began,
// and 529 is Anthropic's "overloaded".
var commonStatuses = map[int]string{
	400: "400", 401: "401", 402: "402", 403: "403", 404: "404", 408: "408", 413: "413", 422: "422", 429: "429", 499: "499",
	500: "500", 502: "502", 503: "503", 504: "504", 529: "529",
}

// errorOf does not use the event's ErrorType, which is the upstream's text and may quote a client's.
func errorOf(status int, ok bool) string {
	switch {
	case status < http.StatusMultipleChoices && ok:
		return ""
	case status < http.StatusMultipleChoices:
		return "incomplete"
	case status < http.StatusBadRequest:
		return "3xx"
	case status < http.StatusInternalServerError:
		return cmp.Or(commonStatuses[status], "4xx")
	}
	return cmp.Or(commonStatuses[status], "5xx")
}
