package dashboard

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/internal/safelog"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/usagestore"
)

// Access is what the sender of a request may do. The zero Access is refused.
type Access struct {
	// Admin sees and changes everything.
	Admin bool
	// Under is, for anyone else, the key id that they see, with those under it. They change nothing.
	Under string
}

// root returns the top of the keys that a sees. The empty one has them all.
func (a Access) root() string {
	if a.Admin {
		return ""
	}
	return a.Under
}

func (a Access) sees(keyID string) bool { return keytree.Under(keyID, a.root()) }

// Config configures the dashboard.
type Config struct {
	// Access is the host program's own login, and is required. It is asked on every request.
	Access func(*http.Request) Access `json:"-"`
	// Usage is required.
	Usage usagestore.Reader
	// Tokens and Limits each add their pages, if they are set.
	Tokens tokenstore.Admin
	Limits *limit.Limiter

	// ProxyURL is where clients reach the proxy, for the curl line beside a new token. The default
	// is the host that the page was asked of.
	ProxyURL string
	// Zone is the time zone of the pages until a user chooses another. Nil means UTC.
	Zone *time.Location
	// Logger hears of each change, and of why a page failed. Nil means [slog.Default].
	Logger *slog.Logger
}

func (c Config) resolve() (Config, error) {
	switch {
	case c.Access == nil:
		return c, errors.New("Config.Access is required")
	case c.Usage == nil:
		return c, errors.New("Config.Usage is required")
	}
	if c.ProxyURL != "" {
		if u, err := url.Parse(c.ProxyURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return c, errors.New("Config.ProxyURL must start with http:// or https://")
		}
		// SDKs' base URLs end in /v1, and so does the path of the curl line.
		c.ProxyURL = strings.TrimSuffix(strings.TrimSuffix(c.ProxyURL, "/"), "/v1")
	}
	c.Zone = cmp.Or(c.Zone, time.UTC)
	c.Logger = safelog.New(c.Logger)
	return c, nil
}
