package authorizer_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/tokenstore"
)

func padded(size int) string {
	const body = `{"model":"A"}`
	return body + strings.Repeat(" ", size-len(body))
}

func TestCompressedBodiesAreCheckedAndForwardedPlain(t *testing.T) {
	const limit = 300_000
	auth, _ := setUp(t, authorizer.Config{MaxBodyBytes: limit})
	for encoding, newWriter := range map[string]func(io.Writer) io.WriteCloser{
		"gzip": func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"ZSTD": func(w io.Writer) io.WriteCloser { packer, _ := zstd.NewWriter(w); return packer },
	} {
		pack := func(text string) string {
			var packed bytes.Buffer
			w := newWriter(&packed)
			_, _ = io.WriteString(w, text)
			require.NoError(t, w.Close())
			return packed.String()
		}
		send := func(body string) outcome { return serve(auth, newRequest(chat, body, "Content-Encoding", encoding)) }

		for _, size := range []int{13, 5000, limit} {
			out := send(pack(padded(size)))
			require.Equal(t, padded(size), out.body, encoding)
			assert.EqualValues(t, size, out.next.ContentLength)
			assert.Empty(t, out.next.Header["Content-Encoding"])
		}
		send(pack(`{"model":"B"}`)).assertRefused(t, 403, encoding)
		send(pack(`{"model":"A"}`)+pack(`{"model":"B"}`)).assertRefused(t, 400, encoding)
		send(pack(`{"model":"A"}`)[:12]).assertRefused(t, 400, encoding)
		send(`{"model":"A"}`).assertRefused(t, 400, encoding)
		send(pack(padded(limit+1))).assertRefused(t, 413, encoding)
		send(strings.Repeat(pack(padded(limit)), 100)).assertRefused(t, 413, encoding)
	}
	serve(auth, newRequest(chat, "", "Content-Encoding", "gzip, gzip")).assertRefused(t, 415)
}

func TestOneTokensBodiesLeaveMemoryForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const large = 2 << 20
		auth, store := setUp(t, authorizer.Config{MaxBodyBytes: large, MaxBodyMemory: 8*large + 100})
		store.Add("other", tokenstore.Row{Model: "A"})
		handler := auth.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) }))
		var mu sync.Mutex
		var clients sync.WaitGroup
		got := map[string]int{}
		send := func(n int, token string, size int) {
			for range n {
				clients.Go(func() {
					w := httptest.NewRecorder()
					handler.ServeHTTP(w, newRequest(chat, padded(size), "Authorization", "Bearer "+token))
					mu.Lock()
					defer mu.Unlock()
					got[fmt.Sprint(token[:2], " ", size, " ", w.Code)]++
				})
			}
			synctest.Wait()
		}
		send(20, token, large)
		send(3, token, 200_000)
		send(1, "other", large)
		send(50, token, 1000)
		clients.Wait()
		assert.Equal(t, map[string]int{"tg 2097152 200": 4, "tg 2097152 503": 16, "tg 200000 200": 3, "ot 2097152 200": 1, "tg 1000 200": 50}, got)
		assert.EqualValues(t, 16, auth.Stats().Refusals["body_memory"])

		send(4, token, large)
		time.Sleep(59 * time.Second)
		send(1, token, large) // it waits, and gets the memory that those give back
		clients.Wait()
		assert.Equal(t, 9, got["tg 2097152 200"])
	})
}

func TestAnInflatedBodyHoldsOnlyItsOwnSize(t *testing.T) {
	var packed bytes.Buffer
	packer, _ := zstd.NewWriter(&packed) // as a stream, so its frame asks for a window of 8 MiB
	_, _ = io.WriteString(packer, padded(50))
	require.NoError(t, errors.Join(packer.Flush(), packer.Close()))

	synctest.Test(t, func(t *testing.T) {
		auth, _ := setUp(t, authorizer.Config{MaxBodyBytes: 1 << 20, MaxBodyMemory: 32 << 20})
		handler := auth.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) }))
		var clients sync.WaitGroup
		for range 10 {
			clients.Go(func() {
				handler.ServeHTTP(httptest.NewRecorder(), newRequest(chat, packed.String(), "Content-Encoding", "zstd"))
			})
		}
		clients.Wait()
		assert.Zero(t, auth.Stats().Refusals["body_memory"])
	})
}

// rawRequest sends the start of a request, and returns the connection.
func rawRequest(t *testing.T, server *httptest.Server, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute))) // only to end a test that hangs
	_, err = io.WriteString(conn, strings.ReplaceAll(text, "\n", "\r\n"))
	require.NoError(t, err)
	return conn
}

// briefStall is long enough that no step which is merely slow counts as a stall.
const briefStall = 3 * time.Second

func TestABodyThatNeverComesHoldsNothing(t *testing.T) {
	t.Parallel()
	patient, _ := setUp(t, authorizer.Config{StallTimeout: time.Hour})
	strict, _ := setUp(t, authorizer.Config{StallTimeout: briefStall})
	const credential = "Authorization: Bearer " + token + "\n"
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, c := range []struct {
		auth            *authorizer.Authorizer
		target, headers string
		want            int
	}{
		{patient, chat, "", 401},
		{patient, "POST /v1/files", credential, 403},
		{patient, "GET /v1/models", credential, 200},
		{patient, "GET /.well-known/agent.json", "", 200},
		{strict, chat, credential, 408},
	} {
		server := httptest.NewServer(c.auth.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
		conn := rawRequest(t, server, c.target+" HTTP/1.1\nHost: x\nContent-Length: 1000\n"+c.headers+"\n{")
		cases.Go(func() {
			defer server.Close()
			answer, err := io.ReadAll(conn) // which ends when the server closes the connection
			assert.NoError(t, err, c.target)
			assert.Contains(t, string(answer), fmt.Sprint("HTTP/1.1 ", c.want), c.target)
		})
	}
}

func TestAClientThatStopsReadingIsCutOff(t *testing.T) {
	t.Parallel()
	auth, _ := setUp(t, authorizer.Config{StallTimeout: briefStall})
	var cutOffs sync.WaitGroup
	defer cutOffs.Wait()
	for _, http2 := range []bool{false, true} {
		failed := make(chan error, 1)
		server := httptest.NewUnstartedServer(auth.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			var err error
			for piece := make([]byte, 1<<20); err == nil; {
				_, err = w.Write(piece)
			}
			failed <- err
		})))
		server.EnableHTTP2 = http2
		server.StartTLS()
		r, _ := http.NewRequest(http.MethodPost, server.URL+"/api/chat", strings.NewReader("{}"))
		r.Header.Set("X-Api-Key", token)
		response, err := server.Client().Do(r)
		require.NoError(t, err)
		cutOffs.Go(func() {
			assert.Error(t, <-failed)
			_ = response.Body.Close()
			server.Close()
		})
	}
}

func TestAClientThatReadsNoRefusalIsCutOff(t *testing.T) {
	t.Parallel()
	auth, _ := setUp(t, authorizer.Config{StallTimeout: 60 * time.Millisecond})
	server := httptest.NewServer(auth.Middleware(nil))
	defer server.Close()
	conn, requests := rawRequest(t, server, ""), strings.Repeat("GET /v1/models HTTP/1.1\r\nHost: x\r\n\r\n", 1000)
	var err error
	for err == nil {
		_, err = io.WriteString(conn, requests)
	}
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestTheHandlersWriterCanDoWhatTheServersCan(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	server := httptest.NewServer(auth.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		assert.NotNil(t, w.(interface{ CloseNotify() <-chan bool }).CloseNotify())
		conn, _, err := w.(http.Hijacker).Hijack()
		if assert.NoError(t, err) {
			_, _ = io.WriteString(conn, "raw")
			_ = conn.Close()
		}
	})))
	defer server.Close()
	answer, err := io.ReadAll(rawRequest(t, server, "GET /api/version HTTP/1.1\nHost: x\nX-Api-Key: "+token+"\n\n"))
	require.NoError(t, err)
	assert.Equal(t, "raw", string(answer))
}

func TestARefusalOfAWholeRequestKeepsTheConnection(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	server := httptest.NewServer(auth.Middleware(nil))
	defer server.Close()
	request := chat + " HTTP/1.1\nHost: x\nContent-Length: 13\nX-Api-Key: " + token + "\n\n" + `{"model":"B"}`
	answers := bufio.NewReader(rawRequest(t, server, request+request))
	for range 2 {
		response, err := http.ReadResponse(answers, nil)
		require.NoError(t, err)
		assert.Equal(t, http.StatusForbidden, response.StatusCode)
		require.NoError(t, response.Body.Close())
	}
}
