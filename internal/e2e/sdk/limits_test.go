package sdk_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/ollama/ollama/api"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/azure"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genai"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

// The clients here keep their own retry settings. They call the chain without a socket, so that
// their waits pass on synctest's clock.

const limitedURL = "https://proxy.test"

// limitedProxy is a chain under one limit, as a RoundTripper.
type limitedProxy struct {
	handler  http.Handler
	attempts int
}

func (p *limitedProxy) RoundTrip(r *http.Request) (*http.Response, error) {
	p.attempts++
	w := httptest.NewRecorder()
	p.handler.ServeHTTP(w, r.Clone(r.Context()))
	response := w.Result()
	response.Request = r
	return response, nil
}

// newLimitedProxy returns a proxy at which a request costs a dollar.
func newLimitedProxy(t *testing.T, l limit.Limit) *limitedProxy {
	t.Helper()
	quiet, tokens := slog.New(slog.DiscardHandler), memory.New()
	tokens.Add(token, tokenstore.Row{Model: "m", KeyID: "k", Expires: tokenstore.Never})
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
	require.NoError(t, err)
	limiter, err := limit.New(limit.Config{Ledger: limit.NewMemoryLedger(), Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, limiter.Close(context.Background())) })
	require.NoError(t, limiter.Set(t.Context(), l))
	metering, err := meter.New(meter.Config{
		Store: usagetest.New(), Limits: limiter, Logger: quiet,
		Price: func(string, string) (meter.Price, bool) { return meter.Price{Request: 1}, true },
	})
	require.NoError(t, err)
	return &limitedProxy{handler: auth.Middleware(metering.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"usage":{"input_tokens":1,"output_tokens":1}}`)
	})))}
}

// sdk is one provider's client.
type sdk struct {
	call func(t *testing.T, client *http.Client) error
	// typed returns the status and the type of the SDK's own error.
	typed func(t *testing.T, err error) (status int, kind string)
	// spent and usedUp are those types for a budget, and for a rate limit that resets in an hour.
	spent, usedUp string
	// waits means that it sleeps for as long as a 429 says.
	waits bool
}

func errorAs[E error](t *testing.T, err error) (typed E) {
	t.Helper()
	require.ErrorAs(t, err, &typed)
	return typed
}

func openAISDK(options ...option.RequestOption) sdk {
	return sdk{
		call: func(t *testing.T, client *http.Client) error {
			c := openai.NewClient(append(options, option.WithHTTPClient(client))...)
			_, err := c.Chat.Completions.New(t.Context(), chatParams("m"))
			return err
		},
		typed: func(t *testing.T, err error) (int, string) {
			e := errorAs[*openai.Error](t, err)
			return e.StatusCode, e.Type + " " + e.Code
		},
		spent: "insufficient_quota insufficient_quota", usedUp: "requests rate_limit_exceeded", waits: true,
	}
}

var sdks = map[string]sdk{
	"OpenAI": openAISDK(option.WithBaseURL(limitedURL+"/v1"), option.WithAPIKey(token)),
	"Azure":  openAISDK(azure.WithEndpoint(limitedURL, "2024-10-21"), azure.WithAPIKey(token)),
	"Anthropic": {
		call: func(t *testing.T, client *http.Client) error {
			c := anthropic.NewClient(anthropicoption.WithBaseURL(limitedURL), anthropicoption.WithHTTPClient(client), anthropicoption.WithAPIKey(token))
			_, err := c.Messages.New(t.Context(), messageParams("m"))
			return err
		},
		typed: func(t *testing.T, err error) (int, string) {
			e := errorAs[*anthropic.Error](t, err)
			return e.StatusCode, string(e.Type())
		},
		spent: "billing_error", usedUp: "rate_limit_error", waits: true,
	},
	"Gemini": {
		call: func(t *testing.T, client *http.Client) error {
			c, err := genai.NewClient(t.Context(), &genai.ClientConfig{
				APIKey: token, Backend: genai.BackendGeminiAPI, HTTPClient: client, HTTPOptions: genai.HTTPOptions{BaseURL: limitedURL},
			})
			require.NoError(t, err)
			_, err = c.Models.GenerateContent(t.Context(), "m", genai.Text("Which car?"), nil)
			return err
		},
		typed: func(t *testing.T, err error) (int, string) {
			e := errorAs[genai.APIError](t, err)
			return e.Code, e.Status
		},
		spent: "RESOURCE_EXHAUSTED", usedUp: "RESOURCE_EXHAUSTED",
	},
	"Bedrock": {
		call: func(t *testing.T, client *http.Client) error {
			c := bedrockruntime.NewFromConfig(aws.Config{Region: "us-east-1", BaseEndpoint: new(limitedURL), HTTPClient: client})
			_, err := c.Converse(t.Context(), &bedrockruntime.ConverseInput{ModelId: new("m"), Messages: question})
			return err
		},
		typed: func(t *testing.T, err error) (int, string) {
			return errorAs[*smithyhttp.ResponseError](t, err).HTTPStatusCode(), errorAs[smithy.APIError](t, err).ErrorCode()
		},
		spent: "ServiceQuotaExceededException", usedUp: "ServiceQuotaExceededException",
	},
	"Ollama": {
		call: func(t *testing.T, client *http.Client) error {
			base, _ := url.Parse(limitedURL)
			c := api.NewClient(base, &http.Client{Transport: bearer{client.Transport}})
			return c.Chat(t.Context(), &api.ChatRequest{Model: "m"}, func(api.ChatResponse) error { return nil })
		},
		typed: func(t *testing.T, err error) (int, string) { return errorAs[api.StatusError](t, err).StatusCode, "" },
	},
}

// secondCall uses a limit up with one call, and returns how the next one went.
func (s sdk) secondCall(t *testing.T, l limit.Limit) (attempts int, took time.Duration, err error) {
	t.Helper()
	p := newLimitedProxy(t, l)
	client := &http.Client{Transport: p}
	require.NoError(t, s.call(t, client))
	time.Sleep(10 * time.Second)
	began := time.Now()
	err = s.call(t, client)
	return p.attempts - 1, time.Since(began), err
}

func TestALimitThatWaitingWillNotLiftIsATypedErrorAfterOneAttempt(t *testing.T) {
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", token)
	for name, s := range sdks {
		t.Run(name, func(t *testing.T) {
			for _, c := range []struct {
				limit  limit.Limit
				status int
				kind   string
			}{
				{limit.Limit{KeyID: "k", Unit: limit.USD, Max: 1, Per: limit.Minute}, http.StatusPaymentRequired, s.spent},
				{limit.Limit{KeyID: "k", Unit: limit.Requests, Max: 1, Per: limit.Hour}, http.StatusTooManyRequests, s.usedUp},
			} {
				synctest.Test(t, func(t *testing.T) {
					attempts, _, err := s.secondCall(t, c.limit)
					status, kind := s.typed(t, err)
					assert.Equal(t, c.status, status)
					assert.Equal(t, c.kind, kind)
					assert.Equal(t, 1, attempts)
				})
			}
		})
	}
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	for name, s := range sdks {
		if !s.waits {
			continue
		}
		t.Run(name, func(t *testing.T) {
			for _, unit := range []limit.Unit{limit.Requests, limit.Tokens} {
				synctest.Test(t, func(t *testing.T) {
					attempts, took, err := s.secondCall(t, limit.Limit{KeyID: "k", Unit: unit, Max: 1, Per: limit.Minute})
					require.NoError(t, err)
					assert.Equal(t, 2, attempts)
					assert.Equal(t, 50*time.Second, took.Truncate(time.Second), "until the next minute")
				})
			}
		})
	}
}
