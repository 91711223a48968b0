package authorizer

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/request"
)

// findToken returns the one token in the named headers. Each header is a list of
// comma-separated elements, and may be sent more than once.
func findToken(header http.Header, names []string) (string, reason) {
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
				element = trimBlanks(element)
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
	return trimBlanks(rest)
}

// trimBlanks removes what HTTP counts as white space. Unlike strings.Trim it is inlined.
func trimBlanks(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// accountHeaders say who the client is to a provider. Upstream, the proxy's own
// account counts.
var accountHeaders = []string{
	"Authorization", "Proxy-Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key",
	"Openai-Organization", "Openai-Project",
}

// stripCredentials gives out, a shallow copy of a request, headers and a query of
// its own that hold no credential, nor the token in any other place.
func (a *Authorizer) stripCredentials(out *http.Request, token string) {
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
		if !slices.Contains(accountHeaders, name) && !slices.Contains(a.config.TokenHeaders, name) &&
			!slices.ContainsFunc(values, holdsToken) {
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
		return name == "key" || holdsToken(value)
	})
	request.SetQuery(out, strings.Join(kept, "&"))
}
