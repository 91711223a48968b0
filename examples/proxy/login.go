package main

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tollgate/tollgate/dashboard"
)

const dashboardPath = "/dashboard"

// linkGrace is how long a link works after its first use. A copy in a browser's history is then worth nothing.
const linkGrace = 5 * time.Minute

// login stands in for a real proxy's own. Whoever opens the link that the proxy prints is an admin,
// until the proxy stops.
type login struct {
	session string
	cookie  string    // a name of its own, since the ports of a host share their cookies
	out     io.Writer // where a link that has expired is replaced

	mu      sync.Mutex
	secret  string
	expires time.Time // zero until the link is used
}

func newLogin(out io.Writer) *login {
	return &login{secret: rand.Text(), session: rand.Text(), cookie: "tollgate-" + rand.Text()[:6], out: out}
}

func (l *login) link() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return dashboardPath + "/login?secret=" + l.secret
}

// redeem reports whether secret logs in, or else whether it has expired and been replaced.
func (l *login) redeem(secret string) (valid, replaced bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !equal(secret, l.secret):
		return false, false
	case l.expires.IsZero():
		l.expires = time.Now().Add(linkGrace)
	case time.Now().After(l.expires):
		l.secret, l.expires = rand.Text(), time.Time{}
		return false, true
	}
	return true, false
}

func (l *login) access(r *http.Request) dashboard.Access {
	cookie, err := r.Cookie(l.cookie)
	return dashboard.Access{Admin: err == nil && equal(cookie.Value, l.session)}
}

// exchange gives a cookie for the secret of the link, and leads on to a URL without it.
func (l *login) exchange(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	valid, replaced := l.redeem(r.URL.Query().Get("secret"))
	if replaced { // not to r.Host, which the sender chooses
		fmt.Fprintf(l.out, "That link has expired. A new one:\n\nhttp://%s%s\n\n", r.Context().Value(http.LocalAddrContextKey), l.link())
	}
	if !valid && !l.access(r).Admin {
		http.Error(w, "Use the last link that the proxy has printed.", http.StatusForbidden)
		return
	}
	//nolint:gosec // not Secure, as the example serves plain HTTP
	http.SetCookie(w, &http.Cookie{Name: l.cookie, Value: l.session, Path: dashboardPath, HttpOnly: true, SameSite: http.SameSiteLaxMode})
	http.Redirect(w, r, dashboardPath+"/", http.StatusSeeOther)
}

func equal(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// mount puts the pages beside the API. A ServeMux would redirect the unclean paths of API clients,
// which are the authorizer's to judge.
func (l *login) mount(pages, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch strings.TrimSuffix(r.URL.Path, "/") {
		case dashboardPath:
			pages.ServeHTTP(w, r)
		case dashboardPath + "/login":
			l.exchange(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})
}
