package main

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/tollgate/tollgate/dashboard"
)

const dashboardPath = "/dashboard"

// login stands in for a real proxy's own. Whoever has the link that the proxy prints is an admin,
// until the proxy stops.
type login struct {
	secret, session string
	cookie          string // a name of its own, since the ports of a host share their cookies
}

func newLogin() login {
	return login{secret: rand.Text(), session: rand.Text(), cookie: "tollgate-" + rand.Text()[:6]}
}

func (l login) link() string { return dashboardPath + "/login?secret=" + l.secret }

func (l login) access(r *http.Request) dashboard.Access {
	cookie, err := r.Cookie(l.cookie)
	return dashboard.Access{Admin: err == nil && equal(cookie.Value, l.session)}
}

// exchange gives a cookie for the secret of the link, and leads on to a URL without it.
func (l login) exchange(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if !equal(r.URL.Query().Get("secret"), l.secret) {
		http.Error(w, "Use the link that the proxy printed when it last started.", http.StatusForbidden)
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
func (l login) mount(pages, api http.Handler) http.Handler {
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
