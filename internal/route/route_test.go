package route_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/route"
)

func TestMatch(t *testing.T) {
	var table route.Table[int]
	for i, pattern := range []string{"/m/{rest...}", "/m/{model}:run", "/{v}/{model}/run", "/m/plain:run"} {
		table.Add("POST", route.MustParse(pattern), i)
	}
	for target, want := range map[string]string{
		"/m/a:run":          "{1 [{model a}] false}",
		"/m/a:b%2Fc:run":    "{1 [{model a:b/c}] false}",
		"/m/a%3Arun":        "{0 [{rest a:run}] false}",
		"/m/:run":           "{0 [{rest :run}] false}",
		"/m/a/b":            "{0 [{rest a/b}] false}",
		"/m/a/run":          "{2 [{v m} {model a}] false}",
		"/m/plain:run":      "{3 [] false}",
		"/m/pl%61in:run":    "{3 [] true}",
		"/x/../m/a:run":     "{1 [{model a}] true}",
		"/m/a%2F..%2Fb:run": "{1 [{model a/../b}] true}",
		"/m/a;b:run":        "{1 [{model a;b}] true}",
		"/m":                "{0 [] false}",
	} {
		u, err := url.Parse(target)
		require.NoError(t, err)
		match, ok := table.Match("POST", u)
		assert.Equal(t, want, fmt.Sprint(match), target)
		assert.Equal(t, target != "/m", ok, target)
		_, ok = table.Match("GET", u)
		assert.False(t, ok)
	}
}

func TestParseRefusesWhatItCannotMatch(t *testing.T) {
	for _, pattern := range []string{"a", "/a/", "/a/../b", "/x{a}", "/{a}{b}", "/{a...}/b", "/{a...}x", "/{}", "/{a", "/{...}"} {
		_, err := route.Parse(pattern)
		assert.Error(t, err, pattern)
	}
}
