package dashboard_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/tokenstore"
)

func (p page) nonce() string  { return p.all(`name="nonce" value="([^"]+)"`)[0] }
func (p page) secret() string { return p.all(`<pre id="secret">([^<]+)`)[0] }

func (s *site) works(secret string) bool {
	s.Helper()
	row, found, err := s.tokens.Lookup(s.Context(), tokenstore.HashToken(secret))
	require.NoError(s, err)
	return found && row.Expires.After(time.Now())
}

func TestTheLifeOfAToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		link := s.open("?page=tokens").link("Issue a token")
		fields := []string{"nonce", s.open(link).nonce(), "name", " CI ", "key", "acme/ci/", "models", "gpt-4o,\r\n claude-*, gpt-4o,", "expires", "30"}
		issued := s.post(link, fields...)
		first := issued.secret()
		assert.True(t, s.works(first))
		assert.Equal(t, "no-store", issued.header.Get("Cache-Control"))
		grant := tokenstore.Grant{Name: "CI", KeyID: "acme/ci", Models: []string{"gpt-4o", "claude-*"}, Expires: time.Now().UTC().AddDate(0, 0, 30)}
		assert.Equal(t, grant, s.listTokens()[0].Grant)

		again := s.post(link, fields...)
		assert.Equal(t, http.StatusConflict, again.status)
		require.Len(t, s.listTokens(), 1, "a reload issues no other")
		list := s.open("?page=tokens")
		assert.NotContains(t, list.html+again.html+s.open("?page=tokens&format=csv").html, first)

		changed := s.post(list.link("Change"), "name", "Tests", "key", "acme/qa", "models", "o3", "expires", "keep")
		assert.Contains(t, s.open(changed.header.Get("Location")).text(), "The token has been changed.")
		grant.Name, grant.KeyID, grant.Models = "Tests", "acme/qa", []string{"o3"}
		assert.Equal(t, grant, s.listTokens()[0].Grant)

		fields = []string{"nonce", s.open(list.link("Rotate")).nonce(), "overlap", "1h"}
		second := s.post(list.link("Rotate"), fields...).secret()
		assert.Equal(t, http.StatusConflict, s.post(list.link("Rotate"), fields...).status)
		assert.True(t, s.works(first) && s.works(second))
		assert.Contains(t, s.open(list.link("Rotate")).text(), "The new secret will expire as soon as this one")
		time.Sleep(time.Hour + time.Second)
		assert.False(t, s.works(first))

		revoke := s.open("?page=tokens").link("Revoke")
		assert.Equal(t, http.StatusSeeOther, s.post(revoke).status)
		assert.False(t, s.works(second))
		assert.Equal(t, http.StatusNotFound, s.post(revoke).status)

		assert.Equal(t, 4, strings.Count(s.log.String(), "a token was"))
		assert.NotContains(t, s.log.String(), tokenstore.SecretPrefix)
	})
}

func TestAWrongTokenFormComesBack(t *testing.T) {
	s := newSite(t)
	for cause, fields := range map[string][]string{
		"Give a key id":                    {"key", " "},
		"The key id has an empty segment":  {"key", "acme//ci"},
		"Give at least one model":          {"models", ","},
		"Put commas between":               {"models", "gpt-4o claude-*"},
		"A model is a pattern that":        {"models", "a/../*"},
		"The provider has a control":       {"provider", "a\tb"},
		"Choose when the token expires":    {"expires", "keep"},
		"Give today's date or a later one": {"expires", "date", "date", "2001-01-01"},
	} {
		p := s.post("?page=issue-token", append([]string{"name", "My <name>", "key", "acme", "models", "m", "expires", "never"}, fields...)...)
		assert.Equal(t, http.StatusUnprocessableEntity, p.status, cause)
		assert.Contains(t, p.text(), cause)
		assert.Equal(t, []string{"My <name>"}, p.all(`name="name" value="([^"]*)"`))
	}
	assert.Empty(t, s.listTokens())

	s.tokens.Disconnect()
	p := s.post("?page=issue-token", "key", "acme", "models", "m", "expires", "7")
	assert.Equal(t, http.StatusServiceUnavailable, p.status)
	assert.Contains(t, p.html, `name="key" value="acme"`)
	assert.Contains(t, p.text(), "The database did not confirm the change")
}

func TestTheCurlLineSurvivesAShell(t *testing.T) {
	s := newSite(t, func(c *dashboard.Config) { c.ProxyURL = "https://llm.example.com/v1/" })
	p := s.post("?page=issue-token", "key", "a", "models", `x-*, it's"$HOME"`, "expires", "date", "date", "2999-12-31")
	arguments, err := exec.Command("sh", "-c", `curl() { printf '%s\n' "$@"; }; `+p.all(`<pre id="curl">([^<]+)`)[0]).Output()
	require.NoError(t, err)
	assert.Equal(t, []string{
		"https://llm.example.com/v1/chat/completions", "-H", "Authorization: Bearer " + p.secret(), "-H", "Content-Type: application/json",
		"-d", `{"model":"it's\"$HOME\"","messages":[{"role":"user","content":"Hello"}]}`, "",
	}, strings.Split(string(arguments), "\n"))
	assert.Equal(t, time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC), s.listTokens()[0].Expires)
	assert.Contains(t, s.open("?page=tokens").text(), "Dec 31, 2999")
}

func TestAChangeKeepsWhatWasNotChanged(t *testing.T) {
	s := newSite(t)
	link := "?page=edit-token&id=" + s.issue("acme ", "old").ID
	fields := []string{"name", "new", "key", "acme ", "models", "gpt-4o", "expires", "keep"}

	s.tokens.Disconnect()
	p := s.post(link, fields...)
	assert.Equal(t, http.StatusServiceUnavailable, p.status)
	assert.Contains(t, p.html, `name="name" value="new"`)

	s.tokens.Reconnect()
	s.post(link, fields...)
	assert.Equal(t, tokenstore.Grant{Name: "new", KeyID: "acme ", Models: []string{"gpt-4o"}, Expires: tokenstore.Never}, s.listTokens()[0].Grant)
}
