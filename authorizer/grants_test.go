package authorizer_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/tokenstore"
)

// granting returns an authorizer whose token was issued for models.
func granting(t *testing.T, config authorizer.Config, models ...string) *authorizer.Authorizer {
	t.Helper()
	auth, store := setUp(t, config)
	list := tokenstore.NewModels(models...)
	store.Add(token, tokenstore.Row{Model: list.Default(), Models: list})
	return auth
}

func TestEveryModelOfARequestMustBeGranted(t *testing.T) {
	auth := granting(t, authorizer.Config{}, "claude-*", "A", "B")
	many := ""
	for i := range 5000 {
		many += fmt.Sprintf(`"claude-%d",`, i)
	}
	for body, want := range map[string]string{
		`{}`:            "A",
		`{"model":"B"}`: "B",
		`{"model":"claude-x","models":["A","B"]}`:    "claude-x",
		`{"model":"A","models":[` + many + `"B"]}`:   "A",
		`{"model":"A","models":[` + many + `"C"]}`:   "",
		`{"model":"claude-x,C"}`:                     "",
		`{"model":"claude-x/../C"}`:                  "",
		`{"model":"claude-x?model=C"}`:               "",
		`{"model":"claude-\n"}`:                      "",
		`{"model":"claude-x","fallbacks":"default"}`: "",
	} {
		out := serve(auth, newRequest(chat, body))
		if want == "" {
			out.assertRefused(t, 403, body[:min(len(body), 40)])
			continue
		}
		require.NotNil(t, out.next, want)
		assert.Equal(t, want, authorizer.RequestedModel(out.next.Context()))
	}
}

func TestPatternsAloneHaveNoDefault(t *testing.T) {
	out := serve(granting(t, authorizer.Config{}, "claude-*"), newRequest(chat, `{}`))
	out.assertRefused(t, 400)
	assert.Contains(t, out.Body.String(), "must name a model")

	anything := granting(t, authorizer.Config{}, "*")
	serve(anything, newRequest(chat, `{}`)).assertRefused(t, 400)
	assert.NotNil(t, serve(anything, newRequest(chat, `{"model":"x","fallbacks":"default"}`)).next)
	assert.NotNil(t, serve(anything, newRequest("POST /", `{}`)).next, "this API has no place for a model")
}

func TestAStarInTheModelFieldIsAPlainCharacter(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	store.Add(token, tokenstore.Row{Model: "*"})
	serve(auth, newRequest(chat, `{"model":"B"}`)).assertRefused(t, 403)
	serve(auth, newRequest(chat, `{"model":"*","fallbacks":"default"}`)).assertRefused(t, 403)
	assert.NotNil(t, serve(auth, newRequest(chat, `{"model":"*"}`)).next)
}

func TestListsShowTheNamesAndWhatThePatternsMatch(t *testing.T) {
	auth := granting(t, authorizer.Config{KnownModels: []string{"C", "claude-2", "B", "claude-1", "claude-2"}}, "claude-*", "B", "A")
	assert.Regexp(t, `^\{"agents":\[\{"name":"B",[^{]*\{"name":"A",[^{]*\{"name":"claude-2",[^{]*\{"name":"claude-1",[^{]*$`,
		serve(auth, newRequest("GET /agents", "")).Body.String())
	assert.Equal(t, http.StatusOK, serve(auth, newRequest("GET /v1/models/claude-9", "")).Code)
	serve(auth, newRequest("GET /v1/models/C", "")).assertRefused(t, 403)

	id, err := auth.Identify(withToken(token), authorizer.ActionModels)
	require.NoError(t, err)
	assert.Equal(t, []authorizer.Model{{ID: "B", Object: "model"}, {ID: "A", Object: "model"}, {ID: "claude-3", Object: "model"}},
		auth.VisibleModels(id, []authorizer.Model{{ID: "C"}, {ID: "claude-3"}}))
}

func TestACachedTokenWithManyPatternsIsCheckedWithoutAllocating(t *testing.T) {
	var patterns []string
	for i := range 100 {
		patterns = append(patterns, fmt.Sprint("family-", i, "-*"))
	}
	auth, r := granting(t, authorizer.Config{}, patterns...), withToken(token)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		id, err := auth.Identify(r, authorizer.ActionChat)
		if err != nil || auth.Authorize(id, authorizer.ActionChat, "family-99-large") != nil {
			t.Error("refused")
		}
	}))
}
