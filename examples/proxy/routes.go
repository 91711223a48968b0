package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/meter"
)

// routes picks the upstream by the token's provider. The entry "*" takes the rest.
type routes map[string]*upstream

type upstream struct {
	URL       string                 `json:"url"`
	KeyEnv    string                 `json:"key_env"`    // read for each request
	KeyHeader string                 `json:"key_header"` // the default is Authorization: Bearer
	Prices    map[string]meter.Price `json:"prices"`     // by model

	handler http.Handler
}

func loadRoutes() (routes, error) {
	all := routes{}
	switch {
	case *routesFile != "" && *upstreamURL != "":
		return nil, errors.New("give -routes or -upstream, not both")
	case *routesFile != "":
		file, err := os.Open(*routesFile)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in := json.NewDecoder(file)
		in.DisallowUnknownFields() // a mistyped price would be a price of zero
		if err := in.Decode(&all); err != nil {
			return nil, fmt.Errorf("%s: %w", *routesFile, err)
		}
	case *upstreamURL != "":
		all["*"] = &upstream{URL: *upstreamURL, KeyEnv: *keyEnv}
	default:
		return routes{"*": {handler: http.HandlerFunc(demoModel), Prices: map[string]meter.Price{*model: demoPrice}}}, nil
	}

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	for name, u := range all {
		if err := u.connect(transport); err != nil {
			return nil, fmt.Errorf("upstream %q: %w", name, err)
		}
	}
	return all, nil
}

var errBadURL = errors.New("its URL must start with http:// or https://")

func (u *upstream) connect(transport http.RoundTripper) error {
	if u == nil {
		return errBadURL
	}
	// SDKs' base URLs end in /v1, and so do the paths that clients send.
	target, err := url.Parse(strings.TrimSuffix(strings.TrimSuffix(u.URL, "/"), "/v1"))
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return errBadURL
	}
	u.handler = &httputil.ReverseProxy{
		Transport: transport,
		// Set the key here, where a client's Connection header can no longer remove it.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			switch key := os.Getenv(u.KeyEnv); {
			case key == "":
			case u.KeyHeader == "" || strings.EqualFold(u.KeyHeader, "Authorization"):
				r.Out.Header.Set("Authorization", "Bearer "+key)
			default:
				r.Out.Header.Set(u.KeyHeader, key)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			slog.Warn("upstream failed", "host", target.Host, "error", err)
			authorizer.Refuse(w, r, http.StatusBadGateway, "backend unavailable")
		},
	}
	return nil
}

func (all routes) find(provider string) *upstream { return cmp.Or(all[provider], all["*"]) }

func (all routes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, identified := authorizer.FromContext(r.Context())
	switch u := all.find(id.Provider); {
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

func (all routes) price(provider, model string) (price meter.Price, ok bool) {
	if u := all.find(provider); u != nil {
		price, ok = u.Prices[model]
	}
	return price, ok
}
