package authorizer

import (
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/request"
)

// findToken returns the token of r. The places where only some providers' SDKs put a key count
// if the usual ones are empty, so a key that rides along in one of them does no harm.
func (a *Authorizer) findToken(r *http.Request, route dialect.Match) (string, reason) {
	token, why := tokenInHeaders(r.Header, a.config.TokenHeaders)
	if why != noToken || a.otherHeaders == nil {
		return token, why
	}
	token, why = tokenInHeaders(r.Header, a.otherHeaders)
	if why != noToken || r.URL == nil || r.URL.RawQuery == "" {
		return token, why
	}
	api := route.API(r)
	if api.TokenParameter == "" {
		return "", noToken
	}
	return tokenInHeaders(http.Header(r.URL.Query()), []string{api.TokenParameter})
}

// tokenInHeaders returns the one token in the named headers. Each header is a list of
// comma-separated elements, and may be sent more than once.
func tokenInHeaders(header http.Header, names []string) (string, reason) {
	var token string
	for _, name := range names {
		for _, list := range header[name] {
			for list != "" {
				element := list
				if i := strings.IndexByte(list, ','); i >= 0 {
					element, list = list[:i], list[i+1:]
				} else {
					list = ""
				}
				element = textproto.TrimString(element)
				if name == "Authorization" {
					element = bearer(element)
				}
				switch {
				case element == "":
				case token == "":
					token = element
				case element != token:
					return "", severalTokens
				}
			}
		}
	}
	if token == "" {
		return "", noToken
	}
	return token, admitted
}

// bearer returns the token of a Bearer credential, and "" for any other.
func bearer(credential string) string {
	const scheme = "Bearer"
	if len(credential) <= len(scheme) {
		return ""
	}
	name, rest := credential[:len(scheme)], credential[len(scheme):]
	if name != scheme && !strings.EqualFold(name, scheme) || rest[0] != ' ' && rest[0] != '\t' {
		return ""
	}
	return textproto.TrimString(rest)
}

// stripCredentials gives out, a shallow copy of a request, headers and a query of its own. They
// hold no credential, nothing that chooses an account, and the token in no other place.
func (a *Authorizer) stripCredentials(out *http.Request, token string, api *dialect.Dialect) {
	// A short token, as tests use, turns up inside other values by chance.
	const unmistakable = 16
	holdsToken := func(value string) bool {
		if len(token) >= unmistakable {
			return strings.Contains(value, token)
		}
		return token != "" && (value == token || bearer(value) == token)
	}

	header := make(http.Header, len(out.Header))
	for name, values := range out.Header {
		if !a.stripped[name] && !slices.ContainsFunc(values, holdsToken) {
			header[name] = slices.Clip(values)
		}
	}
	out.Header, out.Trailer = header, nil

	if out.URL.RawQuery == "" {
		return
	}
	kept := slices.DeleteFunc(strings.Split(out.URL.RawQuery, "&"), func(parameter string) bool {
		parameter, _ = url.QueryUnescape(parameter)
		name, value, _ := strings.Cut(parameter, "=")
		return name == "key" || holdsToken(value) || api.DropParameter != nil && api.DropParameter(name, value)
	})
	request.SetQuery(out, strings.Join(kept, "&"))
}
