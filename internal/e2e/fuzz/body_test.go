// Package fuzz_test looks for request bodies that other parsers read differently
// than the middlewares do.
package fuzz_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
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
func forwarder(f *testing.F, path, contentType string) func(body []byte) *http.Request {
	f.Helper()
	tokens := memory.New()
	tokens.Add("T", tokenstore.Row{Model: "A"})
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
	require.NoError(f, err)
	metering, err := meter.New(meter.Config{Store: discard{}, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(f, err)

	return func(body []byte) (forwarded *http.Request) {
		r := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body))
		r.Header = http.Header{"X-Api-Key": {"T"}, "Content-Type": {contentType}}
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
