package authorizer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
)

// Config configures an [Authorizer]. Only Store is required.
type Config struct {
	// Store holds the tokens. A store serves one authorizer: when a second one
	// takes it over, the first stops caching.
	Store tokenstore.TokenStore
	// AllowAnyModel lets a token use any model. Lists still show only its own.
	AllowAnyModel bool
	// KnownModels are the names that a model list shows where a token's patterns match them.
	KnownModels []string
	// DisableCache asks the store every time.
	DisableCache bool
	// MaxCached is the most tokens that are cached. The default is 1,000,000.
	MaxCached int
	// MaxCacheAge is the longest that a cached row is trusted, and so bounds the
	// harm of a notification that was never sent. Each row gets between three
	// quarters of it and all of it. The default is 60 seconds.
	MaxCacheAge time.Duration
	// TokenHeaders may carry the token: Authorization as a Bearer credential, any
	// other as its plain value. The default is Authorization and X-Api-Key or, if those are
	// empty, Api-Key, X-Goog-Api-Key and, on Google's routes, the parameter "key".
	TokenHeaders []string
	// MaxBodyBytes is the largest request body, before and after it is inflated. The default is
	// 64 MiB.
	MaxBodyBytes int64
	// MaxBodyMemory bounds the bodies of all requests under way, of which the large ones of one
	// token may take half. A request waits two seconds for room, and then gets 503. Bodies of up
	// to 64 KiB do not count. The default is 512 MiB, or four times MaxBodyBytes if that is more.
	MaxBodyMemory int64
	// StallTimeout is how long a client may send nothing of its body, or read nothing of its
	// answer, before it is cut off. The default is 30 seconds.
	StallTimeout time.Duration
	// Routes are added to the built-in ones. One with the same method and path
	// replaces it, and a path without wildcards goes before any with them.
	Routes []Route
	// Logger gets each refusal's reason at debug level. Nil means [slog.Default].
	Logger *slog.Logger
}

func (c Config) resolve() (Config, error) {
	switch {
	case c.Store == nil:
		return c, errors.New("Config.Store is required")
	case c.MaxCached < 0:
		return c, errors.New("Config.MaxCached is negative")
	case c.MaxCacheAge < 0:
		return c, errors.New("Config.MaxCacheAge is negative")
	}
	c.MaxCached = cmp.Or(c.MaxCached, 1_000_000)
	c.MaxCacheAge = cmp.Or(c.MaxCacheAge, time.Minute)
	c.KnownModels = slices.Clone(c.KnownModels)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	names := c.TokenHeaders
	if len(names) == 0 {
		names = []string{"Authorization", "X-Api-Key"}
	}
	c.TokenHeaders = make([]string, len(names))
	for i, name := range names {
		if name == "" || strings.ContainsAny(name, " \t\r\n:") {
			return c, fmt.Errorf("Config.TokenHeaders[%d] is not a header name", i)
		}
		c.TokenHeaders[i] = http.CanonicalHeaderKey(name)
	}
	return c, nil
}
