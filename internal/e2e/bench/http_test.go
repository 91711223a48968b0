package bench_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

const chatPath = "/v1/chat/completions"

func newAuthorizer() *authorizer.Authorizer {
	tokens := memory.New()
	tokens.Add(tokenText(1), tokenstore.Row{Model: "gpt-4o", Provider: "openai", KeyID: "customer-1", Expires: time.Now().Add(time.Hour)})
	return must(authorizer.New(authorizer.Config{Store: tokens}))
}

func newMeter(store meter.Recorder) *meter.Meter {
	return must(meter.New(meter.Config{Store: store, Logger: quiet, Price: func(string, string) (meter.Price, bool) {
		return meter.Price{Input: 2.5, Output: 10}, true
	}}))
}

// chatBody is a conversation of about that size, with the model last, as SDKs send it.
func chatBody(size int) []byte {
	const text = `Here is the function that you asked about, with its \"edge cases\" handled.\n\nIt reads the header first, ` +
		`checks the length against the limit, and only then allocates. If the input ends early it returns an error that names the offset, ` +
		`so that the caller can tell a truncated file from a corrupt one — which matters when the café's network drops.\n`
	message := `{"content":"` + text + `","role":"user"}`
	return []byte(`{"messages":[` + message + strings.Repeat(","+message, size/len(message)) + `],"model":"gpt-4o","temperature":0.2}`)
}

// sink is a client that takes everything, and insists on success.
type sink struct{ header http.Header }

func (s sink) Header() http.Header       { return s.header }
func (sink) Write(p []byte) (int, error) { return len(p), nil }
func (sink) WriteHeader(status int)      { panic(status) }

// calling returns a function that makes one request to a handler.
func calling(handler http.Handler, path, contentType string, body []byte) func() {
	r := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body))
	r.Header = http.Header{"Authorization": {"Bearer " + tokenText(1)}, "Content-Type": {contentType}, "User-Agent": {"bench"}, "Accept": {"*/*"}}
	w := sink{http.Header{}}
	return func() {
		r.Body = io.NopCloser(bytes.NewReader(body))
		handler.ServeHTTP(w, r)
	}
}

// serving makes a measure of n requests to a handler.
func serving(n int, handler http.Handler, path, contentType string, body []byte) func() seconds {
	call := calling(handler, path, contentType, body)
	return func() seconds { return perOp(n, 1, func(int) { call() }) }
}

// medianOf makes a measure of the median of n calls.
func medianOf(n int, call func()) func() seconds {
	return func() seconds {
		samples := make([]seconds, n)
		for i := range samples {
			samples[i] = timed(call)
		}
		return quantile(samples, 0.5)
	}
}

func size(bytes int) string {
	if bytes >= 1e6 {
		return fmt.Sprint(bytes/1e6, " MB")
	}
	return fmt.Sprint(bytes/1e3, " KB")
}

var nothing = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func BenchmarkAuthorizerMiddleware(*testing.B) {
	ours := newAuthorizer().Middleware(nothing)
	plain := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var named struct{ Model string }
		check(json.Unmarshal(must(io.ReadAll(r.Body)), &named))
	})
	for _, c := range []struct {
		size   int
		target float64
	}{{1e3, 2}, {100e3, 4}, {10e6, 4}} {
		body, n := chatBody(c.size), 20e6/c.size
		t := interleave(11, serving(n, ours, chatPath, "application/json", body), serving(n, plain, chatPath, "application/json", body))
		compare("Authorizer middleware, chat body of "+size(c.size), "`encoding/json`", c.target, t[0], t[1])
	}

	plain = func(_ http.ResponseWriter, r *http.Request) {
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(must(io.ReadAll(r.Body)))) // it must be kept, to be forwarded
		check(r.ParseMultipartForm(64 << 20))
	}
	for _, n := range []int{3e6, 30e6} {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		must(io.CopyN(must(form.CreateFormFile("file", "a.wav")), rand.NewChaCha8([32]byte{}), int64(n)))
		check(form.WriteField("model", "gpt-4o"))
		check(form.Close())
		run := func(handler http.Handler) func() seconds {
			return serving(60e6/n, handler, "/v1/audio/transcriptions", form.FormDataContentType(), body.Bytes())
		}
		t := interleave(7, run(ours), run(plain))
		compare("Authorizer middleware, upload of "+size(n), "`ParseMultipartForm`", 1, t[0], t[1])
	}
}

type lastEvent struct{ usagestore.Event }

func (l *lastEvent) Store(_ context.Context, e usagestore.Event) (usagestore.Result, error) {
	l.Event = e
	return usagestore.Result{}, nil
}

// parsed is what a meter needs of an answer or a chunk.
type parsed struct {
	Model   string
	Choices []struct {
		Delta struct {
			Content   string
			ToolCalls []struct{ ID string } `json:"tool_calls"`
		}
	}
	Usage *struct {
		Prompt     int64 `json:"prompt_tokens"`
		Completion int64 `json:"completion_tokens"`
	}
}

const usageMember = `"usage":{"prompt_tokens":31,"completion_tokens":8,"total_tokens":39}`

func BenchmarkMeter(b *testing.B) {
	var last lastEvent
	metered := func(contentType string, pieces [][]byte) func() seconds {
		return serving(3, newMeter(&last).Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			for _, piece := range pieces {
				must(w.Write(piece))
			}
		})), chatPath, "application/json", []byte(`{"model":"gpt-4o","stream":true}`))
	}

	const head = `data: {"id":"chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG","object":"chat.completion.chunk","created":1790000000,` +
		`"model":"gpt-4o-2024-08-06","service_tier":"default","system_fingerprint":"fp_fc9f1d7035","choices":[`
	var chunks [][]byte
	for i := range 10_000 {
		word := [...]string{" the", " function", `\n\n`, " café", ","}[i%5]
		chunks = append(chunks, []byte(head+`{"index":0,"delta":{"content":"`+word+`"},"logprobs":null,"finish_reason":null}],"usage":null}`+"\n\n"))
	}
	chunks = append(chunks, []byte(head+"],"+usageMember+"}\n\n"))
	ours := metered("text/event-stream", chunks)
	t := interleave(15, ours, func() seconds {
		return timed(func() {
			for _, chunk := range chunks {
				check(json.Unmarshal(bytes.TrimPrefix(chunk, []byte("data: ")), new(parsed)))
			}
		})
	})
	compare("Meter, stream of 10,000 chunks", "`encoding/json` on each", 4, t[0], t[1])
	allocations := testing.AllocsPerRun(3, func() { ours() }) / 3
	row("Meter, allocations for that whole request", fmt.Sprintf("%.0f", allocations), "", "", "none a chunk", allocations < 100)

	for _, n := range []int{10e6, 100e6} {
		vector := `{"object":"embedding","embedding":[` + strings.Repeat("-0.006929283,", 1535) + `0.1]},`
		answer := []byte(`{"data":[` + strings.Repeat(vector, n/len(vector)) + `{}],` + usageMember + `}`)
		var pieces [][]byte
		for rest := answer; len(rest) > 0; rest = rest[min(len(rest), 32<<10):] {
			pieces = append(pieces, rest[:min(len(rest), 32<<10)])
		}
		t := interleave(3, metered("application/json", pieces), func() seconds { return timed(func() { check(json.Unmarshal(answer, new(parsed))) }) })
		compare("Meter, plain answer of "+size(n), "`encoding/json`", 2, t[0], t[1])
	}
	if last.TotalTokens != 39 {
		b.Fatal("the meter missed the usage")
	}
}

func BenchmarkPricing(b *testing.B) {
	var priced, unpriced lastEvent
	request := func(config meter.Config) func() seconds {
		config.Logger = quiet
		answer := []byte(`{"model":"gpt-4o-2024-08-06",` + usageMember + `}`)
		upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { must(w.Write(answer)) })
		return serving(5000, newAuthorizer().Middleware(must(meter.New(config)).Middleware(upstream)), chatPath, "application/json", chatBody(1))
	}
	unknown := func(string, string) (meter.Price, bool) { return meter.Price{}, false }
	t := interleave(41, request(meter.Config{Store: &priced}), request(meter.Config{Store: &unpriced, Price: unknown}))
	if priced.CostTotalUSD == 0 || unpriced.CostTotalUSD != 0 {
		b.Fatal("the prices are not those to compare")
	}
	row("Both middlewares on a small request, at the built-in price", duration(t[0]), "unpriced: "+duration(t[1]),
		"+"+duration(t[0]-t[1]), "< +1 µs", t[0]-t[1] < 1e-6)
}

func BenchmarkLimitedRequest(b *testing.B) {
	answer := []byte(`{"model":"gpt-4o-2024-08-06",` + usageMember + `}`)
	upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { must(w.Write(answer)) })
	request := func(limits meter.Limiter, body []byte) func() seconds {
		metering := must(meter.New(meter.Config{Store: new(lastEvent), Limits: limits, Logger: quiet, Attribute: func(_ *http.Request, a *meter.Attribution) {
			a.KeyID = "acme/search/alice"
		}}))
		return medianOf(max(500e3/len(body), 50), calling(newAuthorizer().Middleware(metering.Middleware(upstream)), chatPath, "application/json", body))
	}
	limiter := func(units ...limit.Unit) *limit.Limiter {
		l := must(limit.New(limit.Config{Ledger: limit.NewMemoryLedger(), Logger: quiet}))
		b.Cleanup(func() { check(l.Close(context.Background())) })
		for i, unit := range units {
			keyID := []string{"acme", "acme/search", "acme/search/alice"}[i]
			check(l.Set(b.Context(), limit.Limit{KeyID: keyID, Unit: unit, Max: 1e9, Per: limit.Month}))
		}
		return l
	}

	budgets, mixed, none := limiter(limit.USD, limit.USD, limit.USD), limiter(limit.USD, limit.Tokens, limit.Requests), limiter()
	small, large := chatBody(1), chatBody(100e3)
	t := interleave(61, request(nil, small), request(budgets, small), request(mixed, small), request(none, small))
	for i, work := range []string{"A request under three nested budgets, median", "The same under a budget and two rate limits, with their headers", "The same where no limit binds"} {
		row(work, duration(t[i+1]), "without limits: "+duration(t[0]), "+"+duration(max(t[i+1]-t[0], 0)), "< +2 µs", t[i+1]-t[0] < 2e-6)
	}
	t = interleave(41, request(nil, large), request(budgets, large))
	row("A request of 100 KB under three nested budgets", duration(t[1]), "without limits: "+duration(t[0]), fmt.Sprintf("%+.0f%%", 100*(t[1]/t[0]-1)), "", true)
}

func BenchmarkWholeChain(b *testing.B) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		w.Header().Set("Content-Type", "application/json")
		must(io.WriteString(w, `{"id":"chatcmpl-1","object":"chat.completion","created":1790000000,"model":"gpt-4o","choices":[{"index":0,`+
			`"message":{"role":"assistant","content":"Hello there."},"finish_reason":"stop"}],`+usageMember+`}`))
	}))
	defer upstream.Close()
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	defer transport.CloseIdleConnections()
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(upstream.URL)))
	proxy.Transport = transport
	bare := httptest.NewServer(proxy)
	defer bare.Close()

	body := chatBody(1)
	call := func(server *httptest.Server) {
		r := must(http.NewRequest(http.MethodPost, server.URL+chatPath, bytes.NewReader(body)))
		r.Header = http.Header{"Authorization": {"Bearer " + tokenText(1)}, "Content-Type": {"application/json"}}
		response, err := transport.RoundTrip(r)
		check(err)
		defer response.Body.Close()
		must(io.Copy(io.Discard, response.Body))
		if response.StatusCode != http.StatusOK {
			panic(response.Status)
		}
	}

	onBothBackends(b, func(b *testing.B, plain plainStore, _ func(float64, float64) float64) {
		store := newStore(b, dbi.Config{DSN: plain.dsn, SpoolDir: b.TempDir(), FlushInterval: 100 * time.Millisecond})
		chain := httptest.NewServer(newAuthorizer().Middleware(newMeter(store).Middleware(proxy)))
		defer chain.Close()

		rate := func(server *httptest.Server) func() seconds {
			return func() seconds {
				return timed(func() {
					perOp(8000, 32, func(int) { call(server) })
					must(store.Flush(context.Background()))
				}) / 8000
			}
		}
		t := interleave(9, rate(chain), rate(bare))
		compare("Whole chain, 32 clients, until committed to "+plain.name, "bare `ReverseProxy`", 0.75, t[0], t[1])

		latency := func(server *httptest.Server) func() seconds {
			return func() seconds {
				defer store.Flush(context.Background())
				return medianOf(2000, func() { call(server) })()
			}
		}
		t = interleave(9, latency(chain), latency(bare))
		row("The same, median latency of 1 client", duration(t[0]), "the same: "+duration(t[1]), fmt.Sprintf("%+.0f µs", (t[0]-t[1])*1e6), "< +50 µs", t[0]-t[1] < 50e-6)
	})
}
