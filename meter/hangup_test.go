package meter_test

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
)

func call(ctx context.Context, t *testing.T, server *httptest.Server, body string) *http.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+chat, strings.NewReader(body))
	require.NoError(t, err)
	r.Header.Set("X-Api-Key", "T")
	response, err := server.Client().Do(r)
	require.NoError(t, err)
	return response
}

// hangUp streams through a real ReverseProxy. The upstream sends first, the client
// reads wanted and hangs up, and then the upstream sends rest, or waits to be cancelled.
func hangUp(t *testing.T, drain time.Duration, request, first, wanted, rest string) usagestore.Event {
	t.Helper()
	left := make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		answering(sseType, first)(w, r)
		w.(http.Flusher).Flush()
		if <-left; rest == "" {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, rest)
	}))
	defer upstream.Close()

	target, err := url.Parse(upstream.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = upstream.Client().Transport, log.New(io.Discard, "", 0)
	c := newChain(t, meter.Config{DrainTimeout: drain})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		context.AfterFunc(r.Context(), func() { close(left) })
		c.around(proxy).ServeHTTP(w, r)
	}))

	response := call(t.Context(), t, server, request)
	got := make([]byte, len(wanted))
	_, err = io.ReadFull(response.Body, got)
	require.NoError(t, err)
	assert.Equal(t, wanted, string(got))
	require.NoError(t, response.Body.Close())
	server.Close() // waits for the handler
	return c.only(t)
}

func TestAClientThatHangsUpIsBilled(t *testing.T) {
	t.Run("after the last content", func(t *testing.T) {
		e := hangUp(t, time.Minute, streamRequest, contentChunk, contentChunk, strings.Repeat(contentChunk, 9999)+usageChunk+doneChunk)
		assert.Equal(t, "A 7+3=10 content=40000", summary(e))
	})
	t.Run("at DONE", func(t *testing.T) {
		e := hangUp(t, time.Millisecond, streamRequest, contentChunk+usageChunk+doneChunk, contentChunk+doneChunk, "")
		assert.Equal(t, "A 7+3=10 content=4", summary(e))
	})
	t.Run("early in a long answer", func(t *testing.T) {
		request := `{"stream":true,"messages":[{"content":"` + strings.Repeat("word", 5000) + `"}]}`
		content := strings.Repeat(contentChunk, 20)
		e := hangUp(t, time.Millisecond, request, content, content, "")
		assert.Equal(t, "A 5000+20=5020 content=80 usage_estimated", summary(e))
		assert.Equal(t, "the client left before the answer ended", e.ErrorMessage)
	})
}

func TestHangingUpBeforeTheAnswerDoesNotMakeThePromptFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(t, meter.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		c.serve(post(chat, `{"prompt":"12345678"}`).WithContext(ctx), func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			w.WriteHeader(http.StatusBadGateway)
		})
		e := c.only(t)
		assert.Equal(t, "A 2+0=2 failed usage_estimated", summary(e))
		assert.Equal(t, 499, e.StatusCode)
		assert.EqualValues(t, 6000, e.DurationMS, "one second, and the drain")
	})
}

type brokenClient struct{ http.ResponseWriter }

func (brokenClient) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestAHandlerThatIgnoresItsContextIsStoppedByItsWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(t, meter.Config{})
		c.around(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", sseType)
			for err := error(nil); err == nil; time.Sleep(2 * time.Second) {
				_, err = io.WriteString(w, contentChunk)
			}
		})).ServeHTTP(brokenClient{httptest.NewRecorder()}, post(chat, streamRequest))
		assert.Equal(t, "A 1+4=5 content=16 usage_estimated", summary(c.only(t)))
	})
}
