// Package fuzz_test looks for request bodies that other parsers read differently
// than the middlewares do.
package fuzz_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
)

type discard struct{}

func (discard) Store(context.Context, usagestore.Event) (usagestore.Result, error) {
	return usagestore.Result{}, nil
}

// forwarder returns a function that gives what an upstream would get of a request
// whose token is for model A, or nil if it is refused.
func forwarder(f *testing.F, path, contentType string, encoding ...string) func(body []byte) *http.Request {
	f.Helper()
	tokens := memory.New()
	tokens.Add("T", tokenstore.Row{Model: "A"})
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
	require.NoError(f, err)
	metering, err := meter.New(meter.Config{Store: discard{}, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(f, err)

	return func(body []byte) (forwarded *http.Request) {
		r := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body))
		r.Header = http.Header{"X-Api-Key": {"T"}, "Content-Type": {contentType}, "Content-Encoding": encoding}
		auth.Middleware(metering.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			forwarded = r
		}))).ServeHTTP(httptest.NewRecorder(), r)
		return forwarded
	}
}

func FuzzJSONBody(f *testing.F) {
	for _, seed := range []string{
		`{"model":"A"}`, `{}`, `{"model":""}`, `{"model":"B"}`, `{"model":"A","mod\u0065l":"B"}`, `{"Model":"B"}`, `{"model":"A"}{"model":"B"}`,
		`{"x":"\"","model":"\u0041","stream":true,"stream_options":{"include_usage":false}}`, `{"ſtream":true,"stream_options":null}`,
		`{"tools":[{"model":"A"},{"function":{"model":"B"}}],"fallbacks":[{"model":"A"}],"models":["A"]}`, `{"model\ud800":"B","model\u0000":"B"}`,
	} {
		f.Add([]byte(seed))
	}
	forward := forwarder(f, "/v1/chat/completions", "application/json")
	f.Fuzz(func(t *testing.T, sent []byte) {
		r := forward(sent)
		if r == nil {
			return
		}
		body, err := io.ReadAll(r.Body)
		require.NoError(t, err)
		require.Len(t, body, int(r.ContentLength))

		var asMap map[string]json.RawMessage
		var mapped string
		require.NoError(t, json.Unmarshal(body, &asMap), "%s", body)
		require.NoError(t, json.Unmarshal(asMap["model"], &mapped))
		var asStruct struct {
			Model   string
			Stream  bool
			Options struct {
				IncludeUsage bool `json:"include_usage"`
			} `json:"stream_options"`
			Tools, Fallbacks []struct{ Model string }
			Models           []string
		}
		_ = json.Unmarshal(body, &asStruct) // it reads on past a value of another type
		require.Equal(t, []string{"A", "A", "A"}, []string{asStruct.Model, mapped, gjson.GetBytes(body, "model").String()}, "%s", body)

		others := asStruct.Models
		for _, nested := range append(asStruct.Tools, asStruct.Fallbacks...) {
			others = append(others, nested.Model)
		}
		for _, nested := range gjson.GetBytes(body, "tools.#.model").Array() {
			others = append(others, nested.String())
		}
		require.Subset(t, []string{"", "A"}, others, "%s", body)
		if asStruct.Stream || gjson.GetBytes(body, "stream").Bool() {
			require.True(t, asStruct.Options.IncludeUsage && gjson.GetBytes(body, "stream_options.include_usage").Bool(), "%s", body)
		}
	})
}

func FuzzFormBody(f *testing.F) {
	const file = "--xx\r\nContent-Disposition: form-data; name=\"file\"; filename=\"f\"\r\n\r\ndata\r\n"
	f.Add([]byte(file + "--xx\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nA\r\n--xx--\r\n"))
	f.Add([]byte(file + "--xx\r\nContent-Disposition: form-data; name=x; name*=UTF-8''model\r\n\r\nB\r\n--xx--"))
	f.Add([]byte("preamble\r\n" + file + "--xx--\r\n"))
	forward := forwarder(f, "/v1/audio/transcriptions", "multipart/form-data; boundary=xx")
	f.Fuzz(func(t *testing.T, sent []byte) {
		if r := forward(sent); r != nil && r.ParseMultipartForm(1<<20) == nil {
			require.Equal(t, []string{"A"}, r.Form["model"], "%q", sent)
		}
	})
}

// FuzzOtherAPIs reads what gets through as Google's, Anthropic's and OpenRouter's servers would.
func FuzzOtherAPIs(f *testing.F) {
	for _, seed := range []string{
		`{"requests":[{"model":"models/A"}],"generation_config":{"routingConfig":{"manual_mode":{"modelName":"A"}}}}`,
		`{"messages":[{"content":[{"tool":{"definition":{"model":"A"}},"tool_changes":[{"tool":{"definition":{"model":"A"}}}]}]}]}`,
		`{"tools":[{"parameters":{"model":"A"},"type":"openrouter:advisor"}],"plugins":[{"id":"fusion","model":"A","analysis_models":["A"]}]}`,
		`{"additionalModelRequestFields":{"tools":[{"model":"A"}]}}`,
	} {
		f.Add([]byte(seed))
	}
	const gateway = `tools.#(type=="openrouter:advisor")#.parameters.model plugins.#.model plugins.#.analysis_models`
	places := map[string]string{
		"/v1beta/models/A:generateContent": "model requests.#.model generation_config.routingConfig.manual_mode.modelName",
		"/v1/messages":                     gateway + " messages.#.content.#.tool.definition.model messages.#.content.#.tool_changes.#.tool.definition.model",
		"/model/A/converse":                gateway + " additionalModelRequestFields.tools.#.model",
	}
	forwarders := map[string]func([]byte) *http.Request{}
	for path := range places {
		forwarders[path] = forwarder(f, path, "application/json")
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		for path, forward := range forwarders {
			r := forward(sent)
			if r == nil || len(sent) == 0 {
				continue
			}
			first, _ := io.ReadAll(r.Body) // gjson takes the first of a repeated key, and a map the last
			var asMap map[string]any
			if json.Unmarshal(first, &asMap) != nil {
				continue // a number beyond a float's range
			}
			last, _ := json.Marshal(asMap)
			for _, body := range [][]byte{first, last} {
				for place := range strings.FieldsSeq(places[path]) {
					for _, model := range gjson.GetBytes(body, "["+place+`]|@flatten:{"deep":true}`).Array() {
						if model.Type == gjson.String {
							require.Regexp(t, `^((.*/)?models/)?A$|^$`, model.Str, "%s at %s: %s", path, place, sent)
						}
					}
				}
				for _, advisor := range gjson.GetBytes(body, `tools.#(type=="openrouter:advisor")#`).Array() {
					require.Equal(t, "A", strings.TrimPrefix(advisor.Get("parameters.model").Str, "models/"), "%s: %s", path, sent)
				}
			}
		}
	})
}

// FuzzCompressedBody checks that whatever is inflated has been checked too.
func FuzzCompressedBody(f *testing.F) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, `{"model":"A"}`)
	require.NoError(f, w.Close())
	f.Add(packed.Bytes(), false)
	f.Add([]byte("\x28\xb5\x2f\xfd\x20\x0d\x69\x00\x00"+`{"model":"A"}`), true)
	forward := map[bool]func([]byte) *http.Request{
		false: forwarder(f, "/v1/responses", "application/json", "gzip"), true: forwarder(f, "/v1/responses", "application/json", "zstd"),
	}
	require.NotNil(f, forward[false](packed.Bytes()))
	f.Fuzz(func(t *testing.T, sent []byte, isZstd bool) {
		if r := forward[isZstd](sent); r != nil {
			body, _ := io.ReadAll(r.Body)
			require.Equal(t, "A", gjson.GetBytes(body, "model").Str)
			require.Empty(t, r.Header["Content-Encoding"])
		}
	})
}
