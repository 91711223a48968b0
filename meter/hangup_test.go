package meter_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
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

// leaving returns a request whose client hangs up after some time.
func leaving(t *testing.T, after time.Duration, body string) *http.Request {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(after, cancel)
	return post(chat, body).WithContext(ctx)
}

// neverAnswering is a ReverseProxy whose upstream says nothing.
func neverAnswering(w http.ResponseWriter, r *http.Request) {
	<-r.Context().Done()
	w.WriteHeader(http.StatusBadGateway)
}

func TestHangingUpBeforeTheAnswerDoesNotMakeThePromptFree(t *testing.T) {
	for _, c := range []struct {
		config meter.Config
		body   string
		drain  time.Duration
	}{
		{meter.Config{}, `{"prompt":"12345678","stream":true}`, 5 * time.Second},
		{meter.Config{}, `{"prompt":"12345678"}`, 10 * time.Minute},
		{meter.Config{DrainTimeout: time.Second}, `{"prompt":"12345678"}`, time.Second},
		{meter.Config{DrainTimeout: time.Second, PlainDrainTimeout: time.Hour}, `{"prompt":"12345678"}`, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			chain := newChain(t, c.config)
			chain.serve(leaving(t, time.Second, c.body), neverAnswering)
			e := chain.only(t)
			assert.Equal(t, "A 2+0=2 failed usage_estimated", summary(e))
			assert.Equal(t, 499, e.StatusCode)
			assert.Equal(t, (time.Second + c.drain).Milliseconds(), e.DurationMS)
		})
	}
}

func TestAPlainAnswerIsAwaitedAfterItsClientHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(t, meter.Config{})
		c.serve(leaving(t, time.Second, plainRequest), func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(20 * time.Second)
			assert.NoError(t, r.Context().Err())
			answering(jsonType, `{"usage":{"prompt_tokens":7,"completion_tokens":2000}}`)(w, r)
		})
		assert.Equal(t, "A 7+2000=2007", summary(c.only(t)))
	})
}

func TestOneKeysAbandonedRequestsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(t, meter.Config{})
		for range 1000 {
			go c.serve(leaving(t, time.Second, plainRequest), neverAnswering)
		}
		time.Sleep(2 * time.Second)
		assert.Equal(t, http.StatusTooManyRequests, c.serve(post(chat, plainRequest), nil).Code)
		time.Sleep(10 * time.Minute)
		assert.Equal(t, http.StatusOK, c.serve(post(chat, plainRequest), answering(jsonType, plainAnswer)).Code)
		assert.Equal(t, meter.Stats{Events: 1001, Estimated: 1000, Unpriced: 1001, Refused: 1}, c.meter.Stats())
	})
}

func TestTheServersOwnTimeoutIsNoHangUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(t, meter.Config{})
		http.TimeoutHandler(c.around(http.HandlerFunc(neverAnswering)), time.Second, "").ServeHTTP(httptest.NewRecorder(), post(chat, plainRequest))
		time.Sleep(6 * time.Second)
		e := c.only(t)
		assert.Equal(t, http.StatusGatewayTimeout, e.StatusCode)
		assert.Equal(t, "the server's timeout ended the request before the answer began", e.ErrorMessage)
	})

	synctest.Test(t, func(t *testing.T) {
		c := newChain(t, meter.Config{})
		server := &http.Server{WriteTimeout: 30 * time.Second, Handler: c.around(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for ; r.Context().Err() == nil; time.Sleep(time.Second) {
				answering(sseType, contentChunk)(w, r)
				w.(http.Flusher).Flush()
			}
		}))}
		client, conn := net.Pipe()
		_ = server.Serve(&oneConnection{conn: conn})
		require.NoError(t, post(chat, streamRequest).Write(client))
		_, _ = io.Copy(io.Discard, client)                // until the server hangs up
		require.NoError(t, c.meter.Shutdown(t.Context())) // which waits for the handler
		assert.False(t, c.only(t).OK)
		assert.Equal(t, "the server's timeout ended the request before the answer ended", c.only(t).ErrorMessage)
	})
}

// oneConnection is a listener that ends after its first connection. It lets a server run on
// a simulated clock.
type oneConnection struct {
	conn     net.Conn
	accepted bool
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.accepted {
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
func (*oneConnection) Close() error     { return nil }

func TestHiddenReasoningIsEstimatedFromTheStreamsPace(t *testing.T) {
	const shown = `data: {"choices":[{"delta":{"reasoning_details":[{}]}}]}` + "\n\n"
	for name, c := range map[string]struct {
		members, opening string
		perToken         time.Duration
		want             float64
	}{
		"asked for":                       {members: `"reasoning_effort":"high"`, perToken: 10 * time.Millisecond, want: 1585},
		"by a fast model":                 {members: `"reasoning":{"effort":"low"}`, perToken: time.Millisecond, want: 1585},
		"shown":                           {members: `"n":1`, opening: shown, perToken: 10 * time.Millisecond, want: 1585},
		"neither":                         {members: `"n":1`, perToken: 10 * time.Millisecond, want: 585},
		"turned off":                      {members: `"reasoning_effort":"none"`, perToken: 10 * time.Millisecond, want: 585},
		"up to the cap":                   {members: `"reasoning_effort":"high","max_tokens":1,"max_completion_tokens":800`, perToken: 10 * time.Millisecond, want: 800},
		"beside a null":                   {members: `"reasoning_effort":"high","max_tokens":null,"max_completion_tokens":800`, perToken: 10 * time.Millisecond, want: 800},
		"a cap that is ignored":           {members: `"reasoning_effort":"high","max_completion_tokens":1`, perToken: 10 * time.Millisecond, want: 1585},
		"a misspelt cap":                  {members: `"reasoning_effort":"high","Max_Tokens":1`, perToken: 10 * time.Millisecond, want: 1585},
		"a cap that every upstream heeds": {members: `"reasoning_effort":"high","max_tokens":100`, perToken: 10 * time.Millisecond, want: 100},
	} {
		synctest.Test(t, func(t *testing.T) {
			chain := newChain(t, meter.Config{})
			chain.serve(leaving(t, 1500*c.perToken, `{"stream":true,`+c.members+`}`), func(w http.ResponseWriter, r *http.Request) {
				answering(sseType, c.opening)(w, r)
				time.Sleep(1000 * c.perToken)
				for range 585 {
					time.Sleep(c.perToken)
					_, _ = io.WriteString(w, contentChunk)
				}
				<-r.Context().Done()
			})
			assert.InEpsilon(t, c.want, chain.only(t).OutputTokens, 0.1, name)
			assert.Equal(t, meter.UsageEstimated, chain.only(t).ErrorType)
		})
	}
}

func TestACapThatTheAPILacksDoesNotMakeThoughtFree(t *testing.T) {
	for path, body := range map[string]string{
		"/v1/responses": `{"stream":true,"reasoning":{"effort":"high"},"max_tokens":1}`,
		chat:            `{"stream":true,"reasoning_effort":"high","n_predict":1}`,
	} {
		synctest.Test(t, func(t *testing.T) {
			chain := newChain(t, meter.Config{})
			r := leaving(t, 15*time.Second, body)
			r.URL.Path = path
			chain.serve(r, neverAnswering)
			assert.InEpsilon(t, 20*50, chain.only(t).OutputTokens, 0.01, path)
		})
	}
}

func TestTextThatComesInBurstsIsNotTakenForAFastModel(t *testing.T) {
	for bursts, want := range map[int]float64{1: 160, 5: 620} { // each with 100 tokens, and 1.2 s of thought first
		synctest.Test(t, func(t *testing.T) {
			chain := newChain(t, meter.Config{})
			chain.serve(leaving(t, 7*time.Second, `{"stream":true,"reasoning_effort":"high"}`), func(w http.ResponseWriter, r *http.Request) {
				for range bursts {
					time.Sleep(1200 * time.Millisecond)
					answering(sseType, slices.Repeat([]string{contentChunk}, 100)...)(w, r)
				}
				<-r.Context().Done()
			})
			assert.InEpsilon(t, want, chain.only(t).OutputTokens, 0.05)
		})
	}
}

// jammedClient is an HTTP/2 connection that nobody reads. No deadline ends a write to it.
type jammedClient struct {
	http.ResponseWriter
	closed chan struct{}
}

func (c jammedClient) Write([]byte) (int, error) { <-c.closed; return 0, io.ErrClosedPipe }

func TestAWriteThatCannotBeInterruptedStillEndsTheUpstreamAndIsBilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, client := newChain(t, meter.Config{}), jammedClient{httptest.NewRecorder(), make(chan struct{})}
		c.around(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			go func() {
				<-r.Context().Done()
				synctest.Wait()
				assert.Equal(t, 1, c.count())
				close(client.closed)
			}()
			answering(sseType, contentChunk)(w, r)
		})).ServeHTTP(client, post(chat, streamRequest))
		assert.Equal(t, "A 1+1=2 content=4 usage_estimated", summary(c.only(t)))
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
