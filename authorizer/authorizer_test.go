package authorizer_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
)

const token = "tg_a-token-for-model-A"

// fakeStore is a memory store, valid for token and model A, whose lookups can be
// interfered with after they have read their row.
type fakeStore struct {
	*memory.Store
	afterRead func() error
	starts    int
}

func (s *fakeStore) Start() { s.starts++ }

func (s *fakeStore) Lookup(ctx context.Context, hash tokenstore.Hash) (tokenstore.Row, bool, error) {
	row, found, err := s.Store.Lookup(ctx, hash)
	if err == nil && s.afterRead != nil {
		err = s.afterRead()
	}
	return row, found, err
}

func setUp(t testing.TB, config authorizer.Config) (*authorizer.Authorizer, *fakeStore) {
	t.Helper()
	store := &fakeStore{Store: memory.New()}
	store.Add(token, tokenstore.Row{Model: "A", Provider: "p", KeyID: "k"})
	config.Store = store
	auth, err := authorizer.New(config)
	require.NoError(t, err)
	return auth, store
}

func withToken(token string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil)
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

func statusOf(err error) int {
	if err == nil {
		return http.StatusOK
	}
	refusal, _ := errors.AsType[*authorizer.Refusal](err)
	return refusal.Status
}

func identify(auth *authorizer.Authorizer, token string) int {
	_, err := auth.Identify(withToken(token), authorizer.ActionChat)
	return statusOf(err)
}

func TestHeadersGetPerlsVerdicts(t *testing.T) {
	data, err := os.ReadFile(testserver.Reference(t, "perl-data/token-headers.json"))
	require.NoError(t, err)
	var cases []struct {
		Headers [][2]string
		Result  struct {
			authorizer.Refusal
			Identity struct {
				Model, Provider string
				Expires         int64
			}
		}
	}
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)

	auth, store := setUp(t, authorizer.Config{})
	store.Add("tok-1", tokenstore.Row{Model: "gpt-4o", Provider: "openai", Expires: time.Unix(4102444800, 0)})
	for _, c := range cases {
		r := &http.Request{Header: http.Header{}}
		for _, header := range c.Headers {
			r.Header.Add(header[0], header[1])
		}
		id, err := auth.Identify(r, authorizer.ActionChat)
		if want := c.Result.Identity; c.Result.Status == 0 {
			require.NoError(t, err, c.Headers)
			assert.Equal(t, authorizer.Identity{Model: want.Model, Provider: want.Provider, Expires: time.Unix(want.Expires, 0)}, id)
		} else {
			assert.Equal(t, &c.Result.Refusal, err, c.Headers)
		}
	}
}

func TestTokenHeaders(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	azure, _ := setUp(t, authorizer.Config{TokenHeaders: []string{"api-key"}})
	for _, c := range []struct {
		auth   *authorizer.Authorizer
		header http.Header
		want   int
	}{
		{auth, http.Header{"Authorization": {"bearer " + token}}, 200},
		{auth, http.Header{"Authorization": {"Bearer " + token}, "X-Api-Key": {""}}, 200},
		{auth, http.Header{"X-Api-Key": {token + ", " + token}}, 200},
		{auth, http.Header{"Authorization": {"Bearer " + token}, "X-Api-Key": {"sk-own"}}, 401},
		{auth, http.Header{"Authorization": {token}}, 401},
		{auth, http.Header{"Api-Key": {token}}, 200},
		{auth, http.Header{"X-Goog-Api-Key": {token}, "Authorization": {"Basic x"}}, 200},
		{auth, http.Header{"Authorization": {"Bearer " + token}, "Api-Key": {"theirs"}, "X-Goog-Api-Key": {"theirs"}}, 200},
		{azure, http.Header{"X-Goog-Api-Key": {token}}, 401},
		{azure, http.Header{"Api-Key": {token}}, 200},
		{azure, http.Header{"X-Api-Key": {token}}, 401},
	} {
		_, err := c.auth.Identify(&http.Request{Header: c.header}, authorizer.ActionChat)
		assert.Equal(t, c.want, statusOf(err), c.header)
	}
	assert.EqualValues(t, 1, auth.Stats().Refusals["several_tokens"])
	assert.EqualValues(t, 1, auth.Stats().Refusals["no_token"])
}

func TestAStoreThatCannotAnswerGives503(t *testing.T) {
	hash := tokenstore.HashToken(token).Hex()
	for name, breakStore := range map[string]func(*fakeStore){
		"disconnected": func(s *fakeStore) { s.Disconnect() },
		"failing":      func(s *fakeStore) { s.afterRead = func() error { return errors.New("no row for " + hash) } },
		"panicking":    func(s *fakeStore) { s.afterRead = func() error { panic(hash) } },
	} {
		t.Run(name, func(t *testing.T) {
			var log testserver.Log
			auth, store := setUp(t, authorizer.Config{Logger: log.Logger()})
			breakStore(store)

			_, err := auth.Identify(withToken(token), authorizer.ActionChat)
			assert.Equal(t, &authorizer.Refusal{Status: 503, Message: "token check unavailable"}, err)
			assert.Equal(t, 401, identify(auth, ""))
			id, err := auth.Identify(withToken(token), authorizer.ActionAgentCard)
			require.NoError(t, err)
			assert.Zero(t, id)

			assert.Contains(t, log.String(), `level=DEBUG msg="token check: store_unavailable"`)
			assert.NotContains(t, log.String(), hash)
			assert.NotContains(t, log.String(), token)
		})
	}
}

func TestAuthorize(t *testing.T) {
	strict, _ := setUp(t, authorizer.Config{})
	lax, _ := setUp(t, authorizer.Config{AllowAnyModel: true})
	id := authorizer.Identity{Model: "A"}
	wrongModel := &authorizer.Refusal{Status: 403, Message: "forbidden: model not allowed for this token"}

	for _, action := range []authorizer.Action{authorizer.ActionChat, authorizer.ActionShow, "mistyped"} {
		require.NoError(t, strict.Authorize(id, action, "A"))
		require.NoError(t, lax.Authorize(id, action, "B"))
		assert.Equal(t, wrongModel, strict.Authorize(id, action, "B"))
		assert.Equal(t, wrongModel, strict.Authorize(id, action, "a"))
	}
	assert.Equal(t, wrongModel, strict.Authorize(authorizer.Identity{}, authorizer.ActionChat, ""))
	for _, action := range []authorizer.Action{authorizer.ActionModels, authorizer.ActionVersion, authorizer.ActionAgentCard} {
		require.NoError(t, strict.Authorize(id, action, "B"))
	}
	assert.Equal(t, &authorizer.Refusal{Status: 403, Message: "forbidden: not available with token auth"},
		lax.Authorize(id, authorizer.ActionManifest, ""))

	assert.Equal(t, []authorizer.Model{{ID: "A", Object: "model"}}, lax.VisibleModels(id, []authorizer.Model{{ID: "B"}}))
	assert.Empty(t, lax.VisibleModels(authorizer.Identity{}, []authorizer.Model{{ID: "B"}}))
	assert.False(t, lax.ForwardsClientKey())
}

func TestStartStartsTheStoreOnce(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	assert.Zero(t, store.starts)
	auth.Start()
	auth.Start()
	assert.Equal(t, 1, store.starts)
}

func TestNewNamesTheBadField(t *testing.T) {
	store := memory.New()
	route := func(r authorizer.Route) authorizer.Config {
		return authorizer.Config{Store: store, Routes: []authorizer.Route{r}}
	}
	for want, config := range map[string]authorizer.Config{
		"Config.Store":            {},
		"Config.MaxCached":        {Store: store, MaxCached: -1},
		"Config.MaxCacheAge":      {Store: store, MaxCacheAge: -1},
		"Config.MaxBodyBytes":     {Store: store, MaxBodyBytes: -1},
		"Config.TokenHeaders[0]":  {Store: store, TokenHeaders: []string{"X-Key:"}},
		"Routes[0]: its Method":   route(authorizer.Route{Path: "/x", Model: authorizer.NoModel}),
		"Routes[0]: its Model":    route(authorizer.Route{Method: "GET", Path: "/x"}),
		"not a clean":             route(authorizer.Route{Method: "GET", Path: "/x/../y", Model: authorizer.NoModel}),
		"Config.MaxBodyMemory":    {Store: store, MaxBodyMemory: 1 << 20},
		"Config.StallTimeout":     {Store: store, StallTimeout: -1},
		"has a wildcard that":     route(authorizer.Route{Method: "GET", Path: "/x/run:{a}", Model: authorizer.NoModel}),
		"has no wildcard {model}": route(authorizer.Route{Method: "GET", Path: "/x/{a}", Model: authorizer.ModelInPath}),
	} {
		_, err := authorizer.New(config)
		assert.ErrorContains(t, err, want)
	}
}
