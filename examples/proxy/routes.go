package main

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
)

// routes are the upstreams, in the order of their file.
type routes []*upstream

type upstream struct {
	URL       string                 `json:"url"`
	KeyEnv    string                 `json:"key_env"`    // read for each request
	KeyHeader string                 `json:"key_header"` // the default is Authorization: Bearer
	Models    tokenstore.Models      `json:"models"`     // names and patterns that go here
	Prices    map[string]meter.Price `json:"prices"`     // by model

	provider string // its name; "*" takes what no other does
	handler  http.Handler
}

// find returns the upstream of a request: the first that lists its model, or else that of the
// token's provider.
func (all routes) find(provider, model string) *upstream {
	for _, u := range all {
		if u.Models.Allows(model) {
			return u
		}
	}
	return all.named(provider)
}

func (all routes) named(provider string) (found *upstream) {
	for _, u := range all {
		if u.provider == provider || u.provider == "*" && found == nil {
			found = u
		}
	}
	return found
}

func (all routes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, identified := authorizer.FromContext(r.Context())
	u := all.find(id.Provider, authorizer.RequestedModel(r.Context()))
	switch {
	case r.Method == http.MethodOptions:
		allowBrowsers(w, r)
	case !identified: // an agent card, which must not go out with our key
		authorizer.Refuse(w, r, http.StatusNotFound, "not found")
	case u == nil:
		authorizer.Refuse(w, r, http.StatusForbidden, "forbidden: no route for this token")
	case u.KeyEnv != "" && os.Getenv(u.KeyEnv) == "":
		authorizer.Refuse(w, r, http.StatusServiceUnavailable, "backend unavailable")
	default:
		u.handler.ServeHTTP(w, r)
	}
}

// attribute bills a request at the provider that its model is routed to.
func (all routes) attribute(_ *http.Request, a *meter.Attribution) {
	if u := all.find(a.Provider, a.RequestedModel); u != nil && u.provider != "*" {
		a.Provider = u.provider
	}
}

func (all routes) price(provider, model string) (price meter.Price, ok bool) {
	if u := all.named(provider); u != nil {
		price, ok = u.Prices[model]
	}
	return price, ok
}

// knownModels returns the names that the file mentions, for the model lists of tokens with
// patterns.
func (all routes) knownModels() (names []string) {
	for _, u := range all {
		for entry := range u.Models.All() {
			if !strings.Contains(entry, "*") {
				names = append(names, entry)
			}
		}
	}
	return names
}

var transport = func() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConnsPerHost = t.MaxIdleConns
	return t
}()

// connect gives the upstream its handler.
func (u *upstream) connect() error {
	// SDKs' base URLs end in /v1, and so do the paths that clients send.
	target, err := url.Parse(strings.TrimSuffix(strings.TrimSuffix(u.URL, "/"), "/v1"))
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return errors.New("its URL must start with http:// or https://")
	}
	u.handler = &httputil.ReverseProxy{
		Transport: transport,
		// Set the key here, where a client's Connection header can no longer remove it.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			key, header := os.Getenv(u.KeyEnv), cmp.Or(u.KeyHeader, "Authorization")
			switch {
			case key == "":
			case strings.EqualFold(header, "Authorization"):
				r.Out.Header.Set(header, "Bearer "+key)
			default:
				r.Out.Header.Set(header, key)
			}
		},
		ModifyResponse: func(answer *http.Response) error {
			answer.Header.Del(allowOrigin) // the proxy has its own say, in withOrigin
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			slog.Warn("upstream failed", "host", target.Host, "error", err)
			authorizer.Refuse(w, r, http.StatusBadGateway, "backend unavailable")
		},
	}
	return nil
}
