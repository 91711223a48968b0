package meter_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/tokenstore"
)

type admitFunc func(context.Context, limit.Request) (*limit.Hold, error)

func (f admitFunc) Admit(ctx context.Context, r limit.Request) (*limit.Hold, error) { return f(ctx, r) }

// asked returns what the limiter is told of r, whose token grants every model at that provider.
func asked(t *testing.T, provider string, r *http.Request, prices func(provider, model string) (meter.Price, bool)) (request limit.Request) {
	t.Helper()
	c := newChain(t, meter.Config{Price: prices, Limits: admitFunc(func(_ context.Context, r limit.Request) (*limit.Hold, error) {
		request = r
		return nil, &limit.Refusal{Reason: limit.Spent}
	})})
	c.tokens.Add("T", tokenstore.Row{Model: "A", Models: tokenstore.NewModels("*"), Provider: provider, KeyID: "k"})
	w := c.serve(r, nil)
	require.Equal(t, http.StatusPaymentRequired, w.Code, w.Body.String())
	return request
}

func always(p meter.Price) func(string, string) (meter.Price, bool) {
	return func(string, string) (meter.Price, bool) { return p, true }
}

// At these prices, a dollar of a worst case is a token.
var (
	byOutput = always(meter.Price{Output: 1e6, MaxOutput: modelCap})
	byInput  = always(meter.Price{Input: 1e6})
)

const (
	modelCap = 5000
	messages = "/v1/messages"
	generate = "/v1beta/models/A:generateContent"
	converse = "/model/A/converse"
)

func TestTheOutputThatIsHeld(t *testing.T) {
	for _, c := range []struct {
		path, body string
		want       float64
	}{
		{chat, `{}`, modelCap},
		{chat, `{"max_tokens":10}`, 10},
		{chat, `{"max_tokens":64000}`, 64000},
		{chat, `{"max_completion_tokens":10,"n":3}`, 30},
		{chat, `{"max_tokens":null,"max_completion_tokens":10}`, 10},
		{chat, `{"max_tokens":10,"max_completion_tokens":null}`, 10},
		{chat, `{"max_tokens":1,"max_completion_tokens":738}`, 738},
		{chat, `{"max_tokens":10,"prediction":{"content":"12345"}}`, 10 + 19},
		{chat, `{"max_tokens":10,"reasoning":{"max_tokens":500}}`, 510},
		{"/openai/deployments/A/chat/completions", `{"max_tokens":10}`, 10},
		{"/v1/completions", `{"max_tokens":10,"n":2,"best_of":5,"prompt":["a","b","c"]}`, 150},
		{"/v1/completions", `{"max_tokens":10,"prompt":[1,2,3]}`, 10},
		{"/v1/responses", `{"max_output_tokens":10}`, 10},
		{"/v1/responses/compact", `{}`, modelCap},
		{messages, `{"max_tokens":10}`, 10},
		{"/v1/projects/p/locations/l/publishers/anthropic/models/A:rawPredict", `{"max_tokens":10}`, 10},
		{"/v1/projects/p/locations/l/publishers/mistralai/models/A:rawPredict", `{"max_tokens":10,"n":8}`, 80},
		{generate, `{"generationConfig":{"maxOutputTokens":10,"candidateCount":2}}`, 20},
		{"/v1beta/models/A:streamGenerateContent", `{"generation_config":{"max_output_tokens":10,"thinking_config":{"thinking_budget":90}}}`, 100},
		{converse, `{"inferenceConfig":{"maxTokens":10}}`, 10},
		{"/model/us.anthropic.claude/invoke", `{"max_tokens":10}`, 10},
		{"/model/meta.llama/invoke-with-response-stream", `{"max_gen_len":10}`, 10},
		{"/model/amazon.titan-text/invoke", `{"textGenerationConfig":{"maxTokenCount":10}}`, 10},
		{"/model/amazon.nova/invoke", `{"inferenceConfig":{"max_new_tokens":10}}`, 10},
		{"/model/cohere.command/invoke", `{"max_tokens":10,"num_generations":5}`, 50},
		{"/api/chat", `{"options":{"num_predict":10}}`, 10},
		{"/completion", `{"n_predict":10,"n_cmpl":2,"prompt":["a","b"]}`, 40},
		{"/awp", `{}`, modelCap},
		{"/runs", `{}`, modelCap},
		{"/", `{}`, modelCap},

		{"/v1/embeddings", `{}`, 0},
		{"/api/embed", `{}`, 0},
		{"/v1beta/models/A:batchEmbedContents", `{"requests":[{"model":"models/A"},{"model":"models/A"}]}`, 0},
		{"/v1/rerank", `{}`, 0},

		{messages, `{"max_tokens":10,"fallbacks":[{"model":"A"},{"model":"B","max_tokens":20}]}`, 3 * 20},
		{messages, `{"max_tokens":10,"fallbacks":"default"}`, 2 * 10},
		{messages, `{"max_tokens":10,"tools":[{"type":"advisor","model":"A","max_uses":3}]}`, 10 + 3*modelCap},
		{messages, `{"max_tokens":10,"messages":[{"content":[{"tool":{"definition":{"model":"B","max_tokens":9000}}}]}]}`, 10 + 9000},
		{messages, `{"max_tokens":10,"context_management":{"edits":[{"type":"compact_20260112"}]}}`, 10 + modelCap},
		{messages, `{"max_tokens":10,"context_management":{"edits":[{"type":"clear_thinking"}]}}`, 10},
		{chat, `{"max_tokens":10,"tools":[{"type":"openrouter:advisor","parameters":{"model":"B"}}]}`, 10 + modelCap},
		{chat, `{"max_tokens":10,"tools":[{"type":"openrouter:subagent"}]}`, 2 * (10 + modelCap)},
		{chat, `{"max_tokens":10,"plugins":[{"id":"fusion","analysis_models":["A","B"]}]}`, 4 * (10 + modelCap)},
	} {
		assert.InDelta(t, c.want, asked(t, "p", post(c.path, c.body), byOutput).Worst.USD, 1e-6, "%s %s", c.path, c.body)
	}
	assert.InDelta(t, 16384, asked(t, "p", post(chat, `{}`), always(meter.Price{Output: 1e6})).Worst.USD, 1e-6, "the default")
}

func TestNoSpellingOfACapShrinksTheHold(t *testing.T) {
	for path, bodies := range map[string][]string{
		chat: {
			`{"max_tokens":0}`, `{"max_tokens":-1}`, `{"max_tokens":0.5}`, `{"max_tokens":"1"}`, `{"max_tokens":true}`, `{"max_tokens":[1]}`,
			`{"MAX_TOKENS":1}`, `{"max_output_tokens":1}`, `{"n_predict":1}`, `{"extra_body":{"max_tokens":1}}`,
			`{"max_tokens":1,"max_tokens":null}`, `{"max_tokens":null,"max_tokens":1}`, `{"max_tokens":1,"Max_Tokens":5000}`,
			`{"max_tokens":1,"max\u005ftokens":5000}`, `{"max_tokens":1,"max_tokens":"5_000"}`, `{"max_tokens":1,"max_tokens":5e3}`,
			`{"max_tokens":-1,"max_completion_tokens":1}`, `{"max_tokens":1,"n_predict":-1}`, `{"max_tokens":1,"extra_body":{"max_tokens":null}}`,
			`{"max_tokens":50,"n":"1_00"}`, `{"max_tokens":50,"n":" \u003100 "}`, `{"max_tokens":50,"n":100,"n":1}`, `{"max_tokens":50,"n":99.5}`,
			`{"max_tokens":null}`, `{"max_tokens":null,"n_predict":1}`, `{"max_tokens":1,"Max_Tokens":null}`,
			`{"n":0}`, `{"n":-3}`, `{"max_tokens":1,"n":-4294967196}`, `{"max_tokens":1,"n":1e999}`, `{"max_tokens":18446744073709551617}`,
			`{"model":"deepseek-chat","max_completion_tokens":1}`,
		},
		"/v1/completions": {`{"max_completion_tokens":1}`},
		"/v1/responses":   {`{"max_tokens":1}`},
		messages:          {`{"max_completion_tokens":1}`, `{"max_tokens":1,"fallbacks":[{"model":"B","max_tokens":null}]}`},
		generate: {
			`{"maxOutputTokens":1}`, `{"max_tokens":1}`, `{"generationConfig":[{"maxOutputTokens":1}]}`, `{"generationConfig":{"maxoutputtokens":1}}`,
			`{"generationConfig":{"maxOutputTokens":1},"generationConfig":{}}`, `{"generation_config":null,"generationConfig":{"maxOutputTokens":1}}`,
			`{"generateContentRequest":{"generationConfig":{"maxOutputTokens":1}}}`,
		},
		converse:                 {`{"max_tokens":1}`, `{"inferenceConfig":{"max_new_tokens":1}}`, `{"inferenceConfig":{"maxTokens":1},"additionalModelRequestFields":{"max_tokens":5000}}`},
		"/model/openai.x/invoke": {`{"max_gen_len":1}`},
		"/api/chat":              {`{"max_tokens":1}`, `{"options":{"num_predict":-1}}`, `{"options":{"num_predict":1},"Options":null}`},
	} {
		for _, body := range bodies {
			assert.GreaterOrEqual(t, asked(t, "p", post(path, body), byOutput).Worst.USD, float64(modelCap), "%s %s", path, body)
		}
	}
	assert.InDelta(t, modelCap, asked(t, "Ollama", post(chat, `{"max_completion_tokens":1}`), byOutput).Worst.USD, 0)
}

func TestHugeNumbersDoNotOverflow(t *testing.T) {
	const huge = `"max_tokens":1e999,"n":1e999,"best_of":1e999,"thinking_budget":1e999`
	body := `{` + huge + `,"prompt":["a","b"],"fallbacks":["B"],"tools":[{"model":"B","max_uses":1e999,"max_tokens":1e999}]}`
	worst := asked(t, "p", post("/v1/completions", body), always(meter.Price{Input: math.MaxFloat64, Output: math.MaxFloat64})).Worst
	assert.Equal(t, limit.Amount{USD: 1e15, Tokens: 1 << 53}, worst)
}

func TestTheInputThatIsHeld(t *testing.T) {
	const template, picture = 64, 16384
	blob := strings.Repeat("iVBO", 100_000)
	held := func(path, shape string) float64 {
		return asked(t, "p", post(path, strings.ReplaceAll(shape, "BLOB", blob)), byInput).Worst.USD
	}
	assert.InDelta(t, len(plainRequest)+template, held(chat, plainRequest), 1e-6)
	assert.Greater(t, held(chat, `{"tools":[{}]}`), 2000.0)

	for shape, path := range map[string]string{
		`{"messages":[{"content":[{"image_url":{"url":"data:image/png;base64,BLOB"}}]}]}`:                 chat,
		`{"messages":[{"content":[{"im\u0061ge_url":"https://example.com/a.png"}]}]}`:                     chat,
		`{"input":[{"content":[{"image_url":"data:image/png;base64,BLOB"}]}]}`:                            "/v1/responses",
		`{"messages":[{"content":[{"content":[{"source":{"media_type":"image/png","data":"BLOB"}}]}]}]}`:  messages,
		`{"contents":[{"parts":[{"inline_data":{"mime_type":"image/png","data":"BLOB"}}]}]}`:              generate,
		`{"messages":[{"content":[{"toolResult":{"content":[{"image":{"source":{"bytes":"BLOB"}}}]}}]}]}`: converse,
		`{"messages":[{"images":["BLOB"]}]}`:                                                              "/api/chat",
	} {
		assert.InDelta(t, picture+template, held(path, shape), 100, "a picture: %s", shape)
	}

	for shape, path := range map[string]string{
		`{"messages":[{"content":"data:image/png;base64,BLOB"}]}`:                                                      chat,
		`{"messages":[{"content":[{"image_url":{"url":"data:text/plain;base64,BLOB"}}]}]}`:                             chat,
		`{"tools":[{"function":{"parameters":{"image_url":"data:image/png;base64,BLOB"}}}]}`:                           chat,
		`{"messages":[{"content":[{"type":"tool_use","input":{"source":{"media_type":"image/png","data":"BLOB"}}}]}]}`: messages,
		`{"messages":[{"content":[{"source":{"media_type":"image/png","media_type":"text/plain","data":"BLOB"}}]}]}`:   messages,
		`{"contents":[{"parts":[{"inlineData":{"mimeType":"image/png","mime_type":"text/plain","data":"BLOB"}}]}]}`:    generate,
	} {
		assert.Greater(t, held(path, shape), float64(len(blob)), "text: %s", shape)
	}
}

func TestInputThatIsReadAgainIsHeldAgain(t *testing.T) {
	text := strings.Repeat("x", 100_000)
	for _, c := range []struct {
		path, shape string
		reads       int
	}{
		{chat, `{"max_tokens":1,"tools":[{"type":"function"}],"messages":["TEXT"]}`, 1},
		{messages, `{"max_tokens":1,"tools":[{"type":"web_search_20250305","max_uses":5}],"system":"TEXT"}`, 6},
		{messages, `{"max_tokens":1,"tools":[{"type":"web_fetch_20250910","max_uses":2}],"system":"TEXT"}`, 3},
		{"/v1/responses", `{"max_output_tokens":1,"tools":[{"type":"code_interpreter"}],"input":"TEXT"}`, 2},
		{"/v1/completions", `{"prompt":["a","b","c"],"suffix":"TEXT"}`, 3},
		{"/v1/rerank", `{"documents":["a","b","c"],"instruction":"TEXT"}`, 4},
	} {
		held := asked(t, "p", post(c.path, strings.Replace(c.shape, "TEXT", text, 1)), byInput).Worst.USD
		assert.InEpsilon(t, c.reads*len(text), held, 0.05, c.shape)
	}

	const desktop = `{"tools":[{"type":"computer_20250124"},{"type":"text_editor_20250728"},{"type":"bash_20250124"}]}`
	assert.Greater(t, asked(t, "p", post(messages, desktop), byInput).Worst.USD, 3*2000.0, "the provider explains each of its own tools")
}

func TestTheRatesThatARequestAsksForAreHeld(t *testing.T) {
	prices := always(meter.Price{Input: 1e6, CacheWrite: new(1.25e6), Fast: 3})
	for body, want := range map[string]float64{
		`{"system":[{"cache_control":{"type":"ephemeral"}}]}`:                                                    1.25,
		`{"extra_body":{"cache_control":{"ttl":"1h"}}}`:                                                          2,
		`{"input":[{"content":[{"cache_control":{"ttl":"1h"}}]}]}`:                                               2,
		`{"messages":[{"content":[{"source":{"content":[{"cache_control":{"ttl":"1h"}}]},"type":"document"}]}]}`: 2,
		`{"messages":[{"content":[{"cache_control":{"ttl":"1h"}}]}]}`:                                            2,
		`{"cache_control":{"\u0074tl":"1h"}}`:                                                                    2,
		`{"messages":[{"content":[{"cachePoint":{"ttl":"1h"}}]}],"a":1}`:                                         2,
		`{"speed":"fast"}`: 3.75,
	} {
		worst := asked(t, "p", post(messages, body), prices).Worst
		assert.InDelta(t, want*float64(worst.Tokens-16384), worst.USD, 1e-6, body)
	}
}

func TestUnitsAndFeesAreHeld(t *testing.T) {
	for _, c := range []struct {
		path, body string
		price      meter.Price
		want       float64
	}{
		{"/v1/audio/speech", `{"input":"héllo","input":"hi"}`, meter.Price{Characters: 1e6}, 5},
		{"/v1/audio/speech", `{"input":"hello"}`, meter.Price{OutputAudio: new(1e6)}, 50},
		{"/v1/images/generations", `{"n":3}`, meter.Price{Image: 1, Images: &price.Images{{Quality: "hd", Each: 2}}}, 6},
		{"/v1/images/generations", `{"size":"3072x1024"}`, meter.Price{OutputImage: new(1e6)}, 2 * 6600},
		{"/v1beta/models/A:predict", `{"instances":[{},{}]}`, meter.Price{Image: 1}, 8},
		{"/v1beta/models/A:predict", `{"instances":[{}],"parameters":{"sample_count":8}}`, meter.Price{Image: 1}, 8},
		{"/model/A/invoke", `{"imageGenerationConfig":{"numberOfImages":5}}`, meter.Price{Image: 1}, 5},
		{"/v1/rerank", `{"documents":["a","b","c"]}`, meter.Price{Document: 1}, 3},
		{"/v1/rerank", `{"documents":["a"` + strings.Repeat(`,"a"`, 249) + `]}`, meter.Price{SearchUnit: 1}, 3},
		{"/v1/rerank", `{"query":"12345678","documents":[1,2,3]}`, meter.Price{Input: 1e6}, 40 + 64 + 3*10},
		{chat, `{}`, meter.Price{Request: 1, WebSearch: 10}, 1},
		{chat, `{"web_search_options":{}}`, meter.Price{WebSearch: 1}, 1},
		{messages, `{"tools":[{"type":"web_search_20250305","max_uses":5}]}`, meter.Price{WebSearch: 1}, 5},
		{generate, `{"tools":[{"google_search":{}}]}`, meter.Price{WebSearchPrompt: 1}, 1},
		{generate, `{"tools":[{"enterprise_web_search":{}}]}`, meter.Price{WebSearchPrompt: 1}, 1},
		{chat, `{"plugins":[{"id":"web"}]}`, meter.Price{WebSearch: 1}, 1},
		{"/v1/responses", `{"tools":[{"type":"code_interpreter"}]}`, meter.Price{CodeSession: 1}, 1},
		{chat, `{"n":100}`, meter.Price{}, 0},
	} {
		assert.InDelta(t, c.want, asked(t, "p", post(c.path, c.body), always(c.price)).Worst.USD, 1e-6, "%s %s", c.path, c.body)
	}

	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("file", "talk.opus")
	require.NoError(t, err)
	_, _ = file.Write(make([]byte, 750*3600))
	require.NoError(t, form.Close())
	r := post("/v1/audio/transcriptions", body.String())
	r.Header.Set("Content-Type", form.FormDataContentType())
	assert.InDelta(t, 60, asked(t, "p", r, always(meter.Price{AudioMinute: 1})).Worst.USD, 0.1)
}

func TestTheModelsThatTheLimiterHearsOf(t *testing.T) {
	prices := pricing(map[string]meter.Price{"p/A": {Output: 1e6}, "p/dear": {Output: 9e6}, "p/gpt-image-1": {OutputImage: new(1e6)}})
	ask := func(path, body string) limit.Request { return asked(t, "p", post(path, body), prices) }

	r := ask(messages, `{"max_tokens":10,"fallbacks":[{"model":"dear"}]}`)
	assert.Equal(t, []limit.Model{{Name: "dear"}}, r.Others)
	assert.InDelta(t, 2*90, r.Worst.USD, 1e-6)
	assert.False(t, r.Unpriced)
	assert.True(t, ask(messages, `{"fallbacks":["unknown"]}`).Unpriced)

	r = ask("/v1/responses", `{"max_output_tokens":10,"tools":[{"type":"image_generation"}]}`)
	assert.Equal(t, []limit.Model{{Name: "gpt-image-1"}}, r.Others)
	assert.InDelta(t, 10+6600, r.Worst.USD, 1e-6)

	r = ask("/api/chat", `{"model":"A:latest"}`)
	assert.Equal(t, limit.Model{Name: "A:latest", Alias: "A"}, r.Model)
	assert.False(t, r.Unpriced)

	r = ask("/v1beta/openai/chat/completions?model=A", `{"model":"models/A"}`)
	assert.Equal(t, limit.Model{Name: "A"}, r.Model)
	assert.Empty(t, r.Others)

	many := `"A"`
	for i := range 1000 {
		many += fmt.Sprintf(`,"A-2027-01-%d"`, i)
	}
	r = asked(t, "p", post(chat, `{"models":[`+many+`]}`), byOutput)
	assert.Less(t, len(r.Others), 100)
	assert.True(t, r.Unpriced, "since the rest were not looked up")
}
