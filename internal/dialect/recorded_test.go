package dialect_test

import (
	"bytes"
	"encoding/json"
	"mime/multipart"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
)

// recording is an answer of a real provider, with model-labelled counts.
type recording struct {
	ID, Provider, Path, Model, Request, Body string
	ContentType                              string `json:"content_type"`
	Binary                                   []byte `json:"body_base64"`
	Headers                                  map[string]string
	Want                                     struct {
		Input, Output, Cached int64
		CacheWrite            int64    `json:"cache_write"`
		Cost                  *float64 `json:"cost_usd"`
	}
}

func (r recording) call(t *testing.T) call {
	t.Helper()
	c := call{
		target: r.Path, body: r.Request, token: tokenstore.Row{Model: r.Model, Provider: r.Provider},
		contentType: r.ContentType, answer: r.Body + string(r.Binary), answerHeader: http.Header{},
	}
	for name, value := range r.Headers {
		c.answerHeader.Set(name, value)
	}
	if strings.Contains(r.Path, "/audio/") {
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(r.Request), &fields))
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for name, value := range fields {
			require.NoError(t, form.WriteField(name, strings.Trim(string(value), `"`)))
		}
		require.NoError(t, form.Close())
		c.body, c.header = body.String(), withToken("Content-Type", form.FormDataContentType())
	}
	return c
}

func orZero(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
}

func TestRecordedAnswersGiveTheirCounts(t *testing.T) {
	lines, err := os.ReadFile(testserver.Reference(t, "answers/answers.jsonl"))
	require.NoError(t, err)
	require.NotEmpty(t, lines)
	for line := range bytes.Lines(lines) {
		var r recording
		require.NoError(t, json.Unmarshal(line, &r))
		t.Run(r.ID, func(t *testing.T) {
			e := r.call(t).event(t)
			assert.Equal(t, []int64{r.Want.Input, r.Want.Output, r.Want.Cached, r.Want.CacheWrite},
				[]int64{e.InputTokens, e.OutputTokens, orZero(e.CachedTokens), orZero(e.CacheWriteTokens)})
			assert.True(t, e.OK, e.ErrorMessage)
			assert.Empty(t, e.ErrorType)
			if r.Want.Cost != nil {
				assert.InDelta(t, *r.Want.Cost, e.CostTotalUSD, 1e-12)
			}
		})
	}
}
