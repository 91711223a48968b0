package meter_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
)

// observed returns a chain, and a function that returns its only observation.
func observed(t *testing.T, config meter.Config) (chain, func() meter.Observation) {
	t.Helper()
	seen := make(chan meter.Observation, 10)
	config.Observe = func(ctx context.Context, o meter.Observation) {
		assert.NoError(t, ctx.Err())
		seen <- o
	}
	return newChain(t, config), func() meter.Observation {
		t.Helper()
		require.Len(t, seen, 1)
		return <-seen
	}
}

// slowAdmission admits every request after a second.
type slowAdmission struct{}

func (slowAdmission) Admit(context.Context, limit.Request) (*limit.Hold, error) {
	time.Sleep(time.Second)
	return nil, nil
}

func TestObserveSeesTheTimings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, only := observed(t, meter.Config{Limits: slowAdmission{}})
		c.onStore = func() error { time.Sleep(16 * time.Second); return nil }
		c.serve(post(chat, streamRequest), func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", sseType)
			w.WriteHeader(http.StatusOK) // a header is not the first byte, nor is an empty write
			_, _ = w.Write(nil)
			for i, piece := range []string{contentChunk, contentChunk, usageChunk + doneChunk} {
				time.Sleep(2 * time.Second << i)
				_, _ = io.WriteString(w, piece)
			}
		})

		o := only()
		assert.Equal(t, c.only(t), o.Event)
		assert.Equal(t,
			[]time.Duration{time.Second, 3 * time.Second, 15 * time.Second, 16 * time.Second},
			[]time.Duration{o.Admitted, o.FirstByte, o.Duration, o.Storing})
	})
}

func TestObserveSeesWhatBecameOfTheEvent(t *testing.T) {
	type flags struct{ streamed, estimated, unpriced, stored bool }
	free := func(string, string) (meter.Price, bool) { return meter.Price{}, true }
	for name, test := range map[string]struct {
		config  meter.Config
		request string
		handler http.HandlerFunc
		onStore func() error
		want    flags
	}{
		"plain":     {meter.Config{Price: free}, plainRequest, answering(jsonType, plainAnswer), nil, flags{stored: true}},
		"unpriced":  {meter.Config{}, plainRequest, answering(jsonType, plainAnswer), nil, flags{unpriced: true, stored: true}},
		"estimated": {meter.Config{Price: free}, streamRequest, answering(sseType, contentChunk, doneChunk), nil, flags{true, true, false, true}},
		"lost":      {meter.Config{Price: free}, plainRequest, answering(jsonType, plainAnswer), func() error { return errors.New("full") }, flags{}},
		"a panic":   {meter.Config{Price: free}, plainRequest, answering(jsonType, plainAnswer), func() error { panic("oops") }, flags{}},
		"amended": {
			meter.Config{Amend: func(_ *http.Request, e *usagestore.Event) { e.CostTotalUSD = 1 }},
			plainRequest, answering(jsonType, plainAnswer), nil, flags{stored: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, only := observed(t, test.config)
			c.onStore = test.onStore
			c.serve(post(chat, test.request), test.handler)
			o := only()
			assert.Equal(t, test.want, flags{o.Streamed, o.Estimated, o.Unpriced, o.Stored})
			assert.Equal(t, c.only(t), o.Event)
			assert.Positive(t, o.FirstByte)
		})
	}
}

func TestObserveSeesARequestThatAShutdownCutsOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, only := observed(t, meter.Config{})
		go c.serve(post(chat, plainRequest), func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		synctest.Wait()
		grace, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_ = c.meter.Shutdown(grace)
		synctest.Wait()

		o := only()
		assert.Equal(t, http.StatusServiceUnavailable, o.Event.StatusCode)
		assert.Zero(t, o.FirstByte)
		assert.Equal(t, time.Second, o.Duration)
	})
}

func TestAPanicInObserveHarmsNothing(t *testing.T) {
	var log testserver.Log
	c := newChain(t, meter.Config{Logger: log.Logger(), Observe: func(context.Context, meter.Observation) { panic("oops") }})
	w := c.serve(post(chat, plainRequest), answering(jsonType, plainAnswer))
	assert.JSONEq(t, plainAnswer, w.Body.String())
	assert.True(t, c.only(t).OK)
	assert.Zero(t, c.meter.Stats().Lost)
	assert.Equal(t, 1, log.Count("Config.Observe panicked"))
}

func TestObserveSeesTheOperation(t *testing.T) {
	routes := []authorizer.Route{{Method: "POST", Path: "/vectors", Model: authorizer.ModelInJSON, Like: "/v1/embeddings"}}
	for path, want := range map[string]meter.Operation{
		chat:                                     meter.Chat,
		"/v1/messages":                           meter.Chat,
		"/v1/responses":                          meter.Chat,
		"/api/chat":                              meter.Chat,
		"/model/A/converse":                      meter.Chat,
		"/openai/deployments/A/chat/completions": meter.Chat,
		"/v1/completions":                        meter.TextCompletion,
		"/completion":                            meter.TextCompletion,
		"/api/generate":                          meter.TextCompletion,
		"/v1beta/models/A:generateContent":       meter.GenerateContent,
		"/v1beta/models/A:streamGenerateContent": meter.GenerateContent,
		"/v1beta/models/A:embedContent":          meter.Embeddings,
		"/v1/embeddings":                         meter.Embeddings,
		"/vectors":                               meter.Embeddings,
		"/":                                      meter.InvokeAgent,
		"/runs":                                  meter.InvokeAgent,
		"/awp":                                   meter.InvokeAgent,
		"/v1/rerank":                             meter.Rerank,
		"/v1/audio/speech":                       meter.Speech,
		"/v1/images/generations":                 meter.ImageGeneration,
		"/v1/moderations":                        meter.Moderation,
	} {
		t.Run(path, func(t *testing.T) {
			c, only := observed(t, meter.Config{Routes: routes})
			c.meter.Middleware(answering(jsonType, "{}")).ServeHTTP(httptest.NewRecorder(), post(path, plainRequest))
			assert.Equal(t, want, only().Operation)
		})
	}
}
