package sdk_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/ollama/ollama/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bearer adds the token, for which Ollama's client has no setting.
type bearer struct{ http.RoundTripper }

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+token)
	return b.RoundTripper.RoundTrip(r)
}

func (p *proxy) ollama() *api.Client {
	base, _ := url.Parse(p.URL)
	return api.NewClient(base, &http.Client{Transport: bearer{p.Client().Transport}})
}

func TestOllama(t *testing.T) {
	const (
		call = `"message":{"role":"assistant","content":"Let me look.","tool_calls":[{"function":{"name":"find","arguments":{"eval_count":1}}}]}`
		end  = `"done":true,"prompt_eval_count":11,"eval_count":4}` + "\n"
	)
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		for _, streams := range []bool{false, true} {
			if streams {
				p.answer("application/x-ndjson", `{`+call+`,"done":false}`+"\n", `{`+end)
			} else {
				p.answerJSON(`{` + call + `,` + end)
			}
			var seen usage
			request := &api.ChatRequest{Model: model, Stream: &streams, Tools: api.Tools{{Type: "function", Function: api.ToolFunction{Name: "find"}}}}
			require.NoError(t, p.ollama().Chat(t.Context(), request, func(r api.ChatResponse) error {
				seen = usage{int64(r.PromptEvalCount), int64(r.EvalCount), 0, seen.toolCalls + int64(len(r.Message.ToolCalls))}
				return nil
			}))
			p.assertRecorded(t, seen)
		}

		p.answerJSON(`{"embeddings":[[0.5]],"prompt_eval_count":6}`)
		embedded, err := p.ollama().Embed(t.Context(), &api.EmbedRequest{Model: model, Input: "x"})
		require.NoError(t, err)
		p.assertRecorded(t, usage{input: int64(embedded.PromptEvalCount)})

		for _, request := range []*api.ShowRequest{{Model: model}, {Name: model}} { // older clients send it
			p.answerJSON(`{}`)
			_, err = p.ollama().Show(t.Context(), request)
			require.NoError(t, err)
		}
	})
}

func TestOllamaListsAndRefusals(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		list, err := p.ollama().List(t.Context())
		require.NoError(t, err)
		require.Len(t, list.Models, 1)
		assert.Equal(t, model, list.Models[0].Name)
		require.ErrorContains(t, p.ollama().Delete(t.Context(), &api.DeleteRequest{Model: model}), "route not available")

		p.eachRefusal(func(model string, status int, message string) {
			err := p.ollama().Chat(t.Context(), &api.ChatRequest{Model: model}, func(api.ChatResponse) error { return nil })
			if status == http.StatusUnauthorized {
				require.ErrorAs(t, err, new(api.AuthorizationError))
				return
			}
			var refusal api.StatusError
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, status, refusal.StatusCode)
			assert.Equal(t, message, refusal.ErrorMessage)
		})
	})
}
