package meter_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
)

// summary lists what an event has measured.
func summary(e usagestore.Event) string {
	parts := []string{e.Model, fmt.Sprintf("%d+%d=%d", e.InputTokens, e.OutputTokens, e.TotalTokens)}
	for _, optional := range []struct {
		name string
		n    *int64
	}{{"cached", e.CachedTokens}, {"written", e.CacheWriteTokens}, {"content", e.ContentBytes}, {"documents", e.Documents}} {
		if optional.n != nil {
			parts = append(parts, fmt.Sprint(optional.name, "=", *optional.n))
		}
	}
	if e.AudioSeconds != nil {
		parts = append(parts, fmt.Sprint("seconds=", *e.AudioSeconds))
	}
	if e.ToolCalls != 0 {
		parts = append(parts, fmt.Sprint("calls=", e.ToolCalls))
	}
	if !e.OK {
		parts = append(parts, "failed")
	}
	return strings.TrimSpace(strings.Join(append(parts, e.ErrorType), " "))
}

func sse(events ...string) string {
	return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n"
}

var answers = []struct{ name, path, contentType, body, want string }{
	{
		"chat", chat, jsonType, `{"model":"org\/B","choices":[{"message":{"content":null,"tool_calls":[
			{"function":{"arguments":"{\"usage\":{\"prompt_tokens\":99}}"}},{"function":{"usage":{"prompt_tokens":99}}}]}}],
			"usage":{"prompt_tokens":12.0,"completion_tokens":5,"total_tokens":17,"prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":2}}}`,
		"org/B 12+5=17 cached=4 written=2 calls=2",
	},
	{
		"chat stream", chat, sseType, ": ping\n\n" + sse(
			`{"model":"","choices":[]}`,
			`{"model":"B","choices":[{"delta":{"content":"é\u00e9\n\ud83d\ude00","reasoning":"hm"}}],"usage":{"prompt_tokens":7,"completion_tokens":1}}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c1","function":{"name":"f"}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"function":{"name":"f","arguments":"{}"},"index":0,"id":"c1"}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":1,"function":{"name":"g"}},{"index":1,"id":null,"function":{"arguments":"{}"}}]}}]}`,
			"{\"choices\":[],\ndata:\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":3}}", "[DONE]"),
		"B 7+3=10 content=9 calls=2",
	},
	{"completions", "/v1/completions", sseType, sse(`{"choices":[{"text":"abc"}]}`, `{broken"`, `{"usage":{"prompt_tokens":2,"completion_tokens":1}}`), "A 2+1=3 content=3"},
	{
		"responses", "/v1/responses", jsonType, `{"error":null,"text":{"format":{}},"output":[{"type":"function_call"},{"type":"message"},{"type":"web_search_call"}],
			"usage":{"input_tokens":30,"input_tokens_details":{"cached_tokens":20},"output_tokens":9}}`,
		"A 30+9=39 cached=20 calls=2",
	},
	{
		"responses stream", "/v1/responses", sseType, sse(
			`{"type":"response.created","response":{"model":"B","usage":null,"error":null}}`,
			`{"delta":"Hello","type":"response.output_text.delta"}`, `{"type":"response.output_text.done","text":"Hello"}`,
			`{"type":"response.output_item.added","item":{"type":"function_call"}}`, `{"type":"response.function_call_arguments.delta","delta":"{}"}`,
			`{"type":"response.output_item.done","item":{"type":"function_call"}}`,
			`{"type":"response.incomplete","response":{"output":[{"type":"function_call"}],"usage":{"input_tokens":30,"output_tokens":9}}}`),
		"B 30+9=39 content=5 calls=1",
	},
	{
		"responses failure", "/v1/responses", sseType,
		sse(`{"type":"response.failed","response":{"error":{"message":"no"},"usage":{"input_tokens":30,"output_tokens":0}}}`),
		"A 30+0=30 content=0 failed upstream_error",
	},
	{"byte order mark", chat, jsonType, "\ufeff" + plainAnswer, "A-1 7+3=10"},
	{"embeddings", "/v1/embeddings", jsonType, `{"data":[{"embedding":[0.1,-2e-3]}],"usage":{"prompt_tokens":8,"total_tokens":8}}`, "A 8+0=8"},
	{"audio by tokens", "/v1/audio/transcriptions", jsonType, `{"text":"hi","usage":{"type":"tokens","input_tokens":14,"output_tokens":2}}`, "A 14+2=16"},
	{"audio by time", "/v1/audio/transcriptions", jsonType, `{"text":"hi","duration":2.1,"usage":{"type":"duration","seconds":2.5}}`, "A 0+0=0 seconds=2.5"},
	{"verbose audio", "/v1/audio/translations", jsonType, `{"text":"hi","duration":"2.1"}`, "A 0+0=0 seconds=2.1"},
	{
		"audio stream", "/v1/audio/transcriptions", sseType,
		sse(`{"type":"transcript.text.delta","delta":"hi"}`, `{"type":"transcript.text.done","text":"hi","usage":{"input_tokens":14,"output_tokens":2}}`),
		"A 14+2=16 content=2",
	},
	{"Jina rerank", "/v1/rerank", jsonType, `{"results":[],"usage":{"total_tokens":40}}`, "A 40+0=40 documents=2"},
	{"Cohere rerank", "/v1/rerank", jsonType, `{"meta":{"billed_units":{"search_units":1.0}}}`, "A 0+0=0 documents=2"},
	{
		"Anthropic", "/v1/messages", jsonType, `{"type":"message","content":[{"type":"tool_use","input":{"usage":{"input_tokens":99}}}],
			"usage":{"input_tokens":10,"cache_read_input_tokens":100,"output_tokens":9}}`,
		"A 110+9=119 cached=100 calls=1",
	},
	{
		"Anthropic stream", "/v1/messages", sseType, "\ufeffevent: message_start\n" + sse(
			`{"type":"message_start","message":{"model":"B","content":[],"usage":{"input_tokens":12,"cache_creation_input_tokens":5,"output_tokens":1}}}`,
			`{"type":"content_block_delta","delta":{"type":"text_delta","text":"Hi"}}`, `{"type":"content_block_start","content_block":{"type":"tool_use"}}`,
			`{"type":"message_delta","delta":{},"usage":{"input_tokens":10,"cache_creation_input_tokens":null,"output_tokens":15}}`, `{"type":"message_stop"}`),
		"B 15+15=30 written=5 content=2 calls=1",
	},
	{
		"Anthropic compaction", "/v1/messages", jsonType, `{"usage":{"input_tokens":10,"output_tokens":2,"iterations":[
			{"input_tokens":500,"cache_read_input_tokens":1000,"output_tokens":30,"type":"compaction"},{"type":"message","input_tokens":10,"output_tokens":2}]}}`,
		"A 1510+32=1542 cached=1000",
	},
	{
		"Anthropic error", "/v1/messages", sseType,
		sse(`{"type":"message_start","message":{"usage":{"input_tokens":12,"output_tokens":1}}}`, `{"type":"error","error":{"type":"overloaded_error"}}`),
		"A 12+1=13 content=0 failed overloaded_error",
	},
	{
		"Ollama stream", "/api/chat", ndjsonType, `{"model":"B","message":{"content":"ab","tool_calls":[{"function":{}}]},"done":false}` + "\n{\"broken\n" +
			`{"done":true,"prompt_eval_count":11,"prompt_eval_cached_count":8,"eval_count":4}` + "\n",
		"B 11+4=15 cached=8 content=2 calls=1",
	},
	{"Ollama stream as JSON", "/api/generate", jsonType, `{"response":"ab","done":false}` + "\n" + `{"done":true,"eval_count":4}`, "A 0+4=4 content=2"},
	{"Ollama load", "/api/generate", jsonType, `{"response":"","done":true,"done_reason":"load"}`, "A 0+0=0"},
	{"Ollama embed", "/api/embed", jsonType, `{"embeddings":[[1,2]],"prompt_eval_count":6}`, "A 6+0=6"},
	{"Ollama error", "/api/chat", ndjsonType, `{"error":"out of memory"}` + "\n", "A 0+0=0 content=0 failed upstream_error"},

	// The request has 12 bytes of text.
	{"no usage", chat, jsonType, `{"choices":[{"message":{"content":"123456789"}}]}`, "A 3+3=6 usage_estimated"},
	{"half the usage", chat, jsonType, `{"choices":[{"message":{"content":"123456789"}}],"usage":{"prompt_tokens":50}}`, "A 50+3=53 usage_estimated"},
	{"absurd usage", chat, jsonType, `{"choices":[{"text":"1234"}],"usage":{"prompt_tokens":-5,"completion_tokens":1e30}}`, "A 3+1=4 usage_estimated"},
	{"cut answer", chat, jsonType, `{"choices":[{"message":{"content":"123456789`, "A 3+3=6 usage_estimated"},
	{"text transcript", "/v1/audio/transcriptions", "text/plain", "[music] hello", "A 3+4=7 usage_estimated"},
	{"A2A", "/", jsonType, `{"result":{"artifacts":[{"parts":[{"text":"12345"}]}]}}`, "A 3+2=5 usage_estimated"},
	{
		"Anthropic stream that ends early", "/v1/messages", sseType,
		sse(`{"type":"message_start","message":{"usage":{"input_tokens":12,"output_tokens":1}}}`, `{"type":"content_block_delta","delta":{"text":"123456789"}}`),
		"A 12+3=15 content=9 failed usage_estimated",
	},
	{"placeholder input", "/v1/messages", sseType, sse(`{"type":"message_start","message":{"usage":{"input_tokens":0}}}`), "A 3+0=3 content=0 failed usage_estimated"},
	{"error after content", chat, sseType, contentChunk + sse(`{"error":{"message":"no"}}`), "A 3+1=4 content=4 failed usage_estimated"},
}

const withDocuments = `{"model":"A","documents":["123456","78901"]}`

func TestUsageIsReadHoweverTheAnswerArrives(t *testing.T) {
	for _, answer := range answers {
		t.Run(answer.name, func(t *testing.T) {
			check := func(how, sent string, handler http.HandlerFunc) {
				c := newChain(t, meter.Config{})
				w := c.serve(post(answer.path, withDocuments), handler)
				require.Equal(t, answer.want, summary(c.only(t)), how)
				require.Equal(t, sent, w.Body.String(), how)
				assert.Empty(t, w.Header().Get("Content-Encoding"))
				assert.Equal(t, strings.Contains(answer.want, meter.UsageEstimated), c.meter.Stats().Estimated == 1)
			}
			body := answer.body
			for i := range len(body) {
				check(fmt.Sprint("split at ", i), body, answering(answer.contentType, body[:i], body[i:]))
			}
			check("byte by byte", body, answering(answer.contentType, bytesOf(body)...))
			crlf := strings.ReplaceAll(body, "\n", "\r\n")
			check("with CRLF", crlf, answering(answer.contentType, bytesOf(crlf)...))

			packed := gzipped(body[:len(body)/2]) + gzipped(body[len(body)/2:])
			for _, pieces := range [][]string{{packed}, bytesOf(packed)} {
				check("gzipped", body, func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("Content-Encoding", "gzip")
					w.Header().Set("Content-Length", fmt.Sprint(len(packed)))
					answering(answer.contentType, pieces...)(w, r)
				})
			}
		})
	}
}

func bytesOf(text string) (pieces []string) {
	for i := range len(text) {
		pieces = append(pieces, text[i:i+1])
	}
	return pieces
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestUsageAfterALineOfTwoMegabytes(t *testing.T) {
	c := newChain(t, meter.Config{})
	long := sse(`{"pad":"` + strings.Repeat("x", 1<<20) + `","choices":[{"delta":{"content":"` + strings.Repeat(`\"`, 1<<19) + `"}}]}`)
	w := c.serve(post(chat, streamRequest), answering(sseType, long[:100], long[100:1<<20], long[1<<20:], usageChunk, doneChunk))
	assert.Equal(t, "A 7+3=10 content=524288", summary(c.only(t)))
	assert.True(t, long+doneChunk == w.Body.String()) //nolint:testifylint // no diff of 2 MB
}

func TestAnEstimateCountsTextAndNoImages(t *testing.T) {
	image, prose := strings.Repeat("QUJD", 10_000), strings.Repeat("word ", 800)
	for _, body := range []string{
		`{"messages":[{"content":[{"text":"` + prose + `"},{"image_url":{"url":"data:image/png;base64,` + image + `"}}]}]}`,
		`{"messages":[{"content":[{"source":{"data":"` + image + `"}},{"source":{"data":"` + prose + `"}}]}]}`,
		`{"images":["` + image + `","` + image + `"],"prompt":"` + image[:4000] + `"}`,
		`{"tools":[{"properties":{"` + prose + `":{}}}],"file":{"bytes":"` + image + `"}}`,
		`{"source":{"data":"` + strings.Repeat("é", 2000) + `"}}`,
		`{"temperature":1,"prompt":[` + strings.Repeat("7,", 999) + `7]}`,
	} {
		c := newChain(t, meter.Config{})
		c.serve(post(chat, body), answering(jsonType, `{}`))
		assert.EqualValues(t, 1000, c.only(t).InputTokens, body[:50])
	}
}

func FuzzAnswer(f *testing.F) {
	for i, answer := range answers {
		f.Add(answer.body, uint8(i), uint16(i*7))
	}
	f.Add(gzipped(contentChunk+usageChunk), uint8(129), uint16(9))
	f.Add(testserver.AWSFrame(`{"bytes":"eyJ1c2FnZSI6e319"}`, ":event-type", "chunk")+testserver.AWSFrame(`{"usage":{}}`, ":event-type", "metadata"), uint8(4), uint16(30))
	f.Add(`[{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokensDetails":[{"modality":"AUDIO","tokenCount":1}]}}]`, uint8(5), uint16(9))
	f.Add("error: {}\n\nevent: error\ndata: {}\n\n{\n}\n", uint8(1), uint16(3))
	f.Fuzz(func(t *testing.T, body string, kind uint8, split uint16) {
		at := int(split) % (len(body) + 1)
		serve := func(request string, pieces ...string) (string, usagestore.Event) {
			c := newChain(t, meter.Config{})
			w := c.serve(post(chat, request), func(w http.ResponseWriter, r *http.Request) {
				if kind >= 128 {
					w.Header().Set("Content-Encoding", "gzip")
				}
				answering([]string{jsonType, sseType, ndjsonType, "text/plain", "application/vnd.amazon.eventstream"}[kind%5], pieces...)(w, r)
			})
			return w.Body.String(), c.only(t)
		}

		relayed, event := serve(plainRequest, body[:at], body[at:])
		if kind < 128 {
			require.Equal(t, body, relayed)
		}
		require.GreaterOrEqual(t, min(event.InputTokens, event.OutputTokens, event.ToolCalls), int64(0))

		if kind < 128 {
			_, whole := serve(plainRequest, body)
			require.Equal(t, summary(whole), summary(event), "the pieces must not matter")
		}

		withheld, _ := serve(`{"stream":true,"n":3}`, body[:at], body[at:])
		require.LessOrEqual(t, len(withheld), len(relayed))
		if !strings.Contains(relayed, `"usage"`) {
			require.Equal(t, relayed, withheld)
		}
	})
}
