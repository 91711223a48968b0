package meter_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/meter"
)

func TestUsageIsAskedForAndThenWithheld(t *testing.T) {
	const stream = ": ping\n\n" + contentChunk + usageChunk + doneChunk
	for sent, forwarded := range map[string]string{
		`{"stream":true}`: `{"model":"A","stream_options":{"include_usage":true},"stream":true}`,
		`{"model":"A","stream":true,"stream_options":null}`:                          `{"model":"A","stream":true,"stream_options":{"include_usage":true}}`,
		`{"stream_options":{ },"stream":true,"model":""}`:                            `{"stream_options":{"include_usage":true },"stream":true,"model":"A"}`,
		`{"model":"A","stream":true,"stream_options":{"x":1}}`:                       `{"model":"A","stream":true,"stream_options":{"include_usage":true,"x":1}}`,
		`{"model":"A","stream":true,"stream_options":{"include_usage":false,"x":1}}`: `{"model":"A","stream":true,"stream_options":{"include_usage":true,"x":1}}`,
		`{"model":"A","stream":true,"stream_options":{"include_usage":true}}`:        "",
		`{"model":"A","stream":false}`:                                               "",
	} {
		want := strings.Replace(stream, usageChunk, "", 1)
		if forwarded == "" {
			forwarded, want = sent, stream
		}
		for _, pieces := range [][]string{{stream}, bytesOf(stream)} {
			c := newChain(t, meter.Config{})
			r := post(chat, sent)
			r.Header.Set("Accept-Encoding", "br")
			w := c.serve(r, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				assert.Equal(t, forwarded, string(body))
				assert.EqualValues(t, len(body), r.ContentLength)
				assert.Empty(t, r.Header.Get("Accept-Encoding"))
				w.Header().Set("Content-Length", fmt.Sprint(len(stream)))
				answering(sseType, pieces...)(w, r)
			})
			assert.Equal(t, want, w.Body.String(), sent)
			assert.Equal(t, want == stream, w.Header().Get("Content-Length") != "")
			assert.Equal(t, "A 7+3=10 content=4", summary(c.only(t)))
			assert.Equal(t, "br", r.Header.Get("Accept-Encoding"))
		}
	}

	c := newChain(t, meter.Config{})
	c.serve(post("/v1/messages", streamRequest), func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.JSONEq(t, streamRequest, string(body), "only chat and completions have the option")
	})
}

func TestBytesPassAtOnce(t *testing.T) {
	c := newChain(t, meter.Config{})
	client := httptest.NewRecorder()
	c.around(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", sseType)
		sent := ""
		for _, piece := range []string{
			": keep-alive\n", contentChunk, sse(`{"choices":[]}`), contentChunk[:50], contentChunk[50:],
			sse(`{"choices":[{"delta":{}}],"usage":{"prompt_tokens":1}}`), sse(`{"error":{},"usage":{}}`),
		} {
			_, _ = io.WriteString(w, piece)
			sent += piece
			assert.Equal(t, sent, client.Body.String())
		}
		w.(http.Flusher).Flush()
	})).ServeHTTP(client, post(chat, streamRequest))
	assert.True(t, client.Flushed)
}

func TestTheEventIsStoredBeforeTheLastBytesAreReleased(t *testing.T) {
	for _, answer := range []struct{ path, contentType, early, last string }{
		{chat, jsonType, plainAnswer[:len(plainAnswer)-1], "}"},
		{chat, sseType, contentChunk + usageChunk + "data: [DONE", "]"},
		{"/v1/messages", sseType, `data: {"type":"message_stop"`, "}"},
		{"/v1/responses", sseType, `data: {"type":"response.completed","response":{}`, "}"},
		{"/api/chat", ndjsonType, `{"done":false}` + "\n" + `{"done":true`, "}"},
		{"/v1/audio/transcriptions", "text/plain", "hell", "o"},
	} {
		c := newChain(t, meter.Config{})
		client := httptest.NewRecorder()
		c.onStore = func() error {
			assert.Equal(t, answer.early, client.Body.String())
			return nil
		}
		c.around(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if answer.contentType == "text/plain" {
				w.Header().Set("Content-Length", "5")
			}
			answering(answer.contentType, answer.early, answer.last)(w, r)
			assert.Equal(t, 1, c.count(), answer.path)
		})).ServeHTTP(client, post(answer.path, plainRequest))
		assert.Equal(t, 1, c.count())
	}
}

func TestAnAnswerIsScannedWithoutAllocating(t *testing.T) {
	for _, request := range []string{plainRequest, streamRequest} {
		c := newChain(t, meter.Config{})
		c.around(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", sseType)
			chunks := []byte(strings.Repeat(contentChunk, 100) + usageChunk)
			assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = w.Write(chunks) }))
		})).ServeHTTP(&httptest.ResponseRecorder{}, post(chat, request))
	}
}

func TestResponseControllerAndInterimAnswers(t *testing.T) {
	c := newChain(t, meter.Config{})
	server := httptest.NewServer(c.around(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)))
		w.WriteHeader(http.StatusEarlyHints)
		clear(w.Header()) // as a ReverseProxy does
		w.Header().Set("Content-Type", jsonType)
		w.WriteHeader(http.StatusCreated)
		assert.NoError(t, http.NewResponseController(w).Flush())
		answering(jsonType, plainAnswer)(w, r)
	})))
	defer server.Close()

	response := call(t.Context(), t, server, plainRequest)
	defer response.Body.Close()
	_, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, 201, c.only(t).StatusCode)
	assert.Equal(t, c.only(t).RequestID, response.Header.Get("X-Request-Id"))
}

func TestFailuresHaveEvents(t *testing.T) {
	failing := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for want, handler := range map[string]http.HandlerFunc{
		"429 A 0+0=0 failed rate_limit: slow \"down\"":                      failing(429, `{"error":{"type":"rate_limit","message":"slow \"down\""}}`),
		"401 A 0+0=0 failed upstream_error: Unauthorized":                   failing(401, `{"error":{"message":"bad key sk-123"}}`),
		"502 A 0+0=0 failed upstream_error: the upstream reported an error": failing(502, "<html>"),
		"500 A 0+0=0 failed aborted: the handler panicked":                  func(http.ResponseWriter, *http.Request) { panic("boom") },
		"200 A 1+1=2 content=4 failed usage_estimated: the answer broke off": func(w http.ResponseWriter, r *http.Request) {
			answering(sseType, contentChunk)(w, r)
			panic(http.ErrAbortHandler)
		},
	} {
		c := newChain(t, meter.Config{})
		serve := func() { c.serve(post(chat, streamRequest), handler) }
		if strings.Contains(want, "panicked") || strings.Contains(want, "broke off") {
			assert.Panics(t, serve)
		} else {
			serve()
		}
		e := c.only(t)
		assert.Equal(t, want, fmt.Sprintf("%d %s: %s", e.StatusCode, summary(e), e.ErrorMessage))
	}
}

func TestAGzipStreamThatBreaksOffDoesSoForTheClient(t *testing.T) {
	c := newChain(t, meter.Config{})
	server := httptest.NewServer(c.around(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		answering(sseType, gzipped(contentChunk), gzipped(usageChunk)[:15])(w, r)
		w.(http.Flusher).Flush()
	})))
	defer server.Close()

	response := call(t.Context(), t, server, streamRequest)
	defer response.Body.Close()
	_, err := io.ReadAll(response.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.False(t, c.only(t).OK)
}

func TestAnUpstreamThatRefusesTheUsageOptionIsAskedAgainWithout(t *testing.T) {
	for name, c := range map[string]struct {
		config        meter.Config
		status, calls int
		fault         string
	}{
		"by default":            {status: 200, calls: 2, fault: "stream_options"},
		"unless it is listed":   {config: meter.Config{NoUsageOption: []string{"P"}}, status: 200, calls: 1},
		"not for another fault": {status: 422, calls: 1, fault: "temperature"},
		"not for a huge error":  {status: 422, calls: 1, fault: "stream_options" + strings.Repeat(" ", 20_000)},
	} {
		chain, calls := newChain(t, c.config), 0
		w := chain.serve(post(chat, streamRequest), func(w http.ResponseWriter, r *http.Request) {
			calls++
			w.Header().Add("X-Attempt", "x")
			if body, _ := io.ReadAll(r.Body); string(body) == streamRequest {
				answering(sseType, contentChunk, usageChunk, doneChunk)(w, r)
				return
			}
			w.Header().Set("Content-Length", fmt.Sprint(len(c.fault)))
			w.WriteHeader(http.StatusUnprocessableEntity)
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, c.fault)
		})
		assert.Equal(t, []int{c.status, c.status, c.calls}, []int{w.Code, chain.only(t).StatusCode, calls}, name)
		assert.Equal(t, map[int]string{200: contentChunk + usageChunk + doneChunk, 422: c.fault}[c.status], w.Body.String(), name)
		assert.Len(t, w.Header()["X-Attempt"], 1, name)
		assert.Equal(t, chain.only(t).RequestID, w.Header().Get("X-Request-Id"))
	}
}
