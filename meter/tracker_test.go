package meter_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestAnOutageWithoutASpoolMakesNoWorkFree(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	config := dbi.Config{Path: filepath.Join(t.TempDir(), "usage.sqlite"), MaxQueued: 5, WriteTimeout: time.Minute, Logger: quiet}
	owner, err := dbi.New(config)
	require.NoError(t, err)
	defer owner.Close(t.Context())
	config.DisableAutoMigrate = true // so there is no table yet
	store, err := dbi.New(config)
	require.NoError(t, err)
	defer store.Close(t.Context())
	m, err := meter.New(meter.Config{Store: store, Logger: quiet})
	require.NoError(t, err)

	statuses := map[int]int{}
	serve := func() {
		w := httptest.NewRecorder()
		m.Middleware(answering(jsonType, plainAnswer)).ServeHTTP(w, post(chat, plainRequest))
		statuses[w.Code]++
	}
	for range 8 {
		serve()
	}
	assert.Equal(t, map[int]int{http.StatusOK: 5, http.StatusServiceUnavailable: 3}, statuses)

	require.NoError(t, owner.Prepare(t.Context()))
	testserver.Await(t, "the events are written", func() bool { return store.Stats().Held == 0 })
	serve()
	report, err := store.Report(t.Context(), usagestore.Filter{})
	require.NoError(t, err)
	assert.EqualValues(t, 6, report.Totals.Requests)
	assert.Zero(t, m.Stats().Lost)
}

// tracker keeps the estimate of the latest request.
type tracker struct {
	recorder
	estimate func() usagestore.Event
	done     bool
}

func (s *tracker) Track(ctx context.Context, estimate func() usagestore.Event) (context.Context, func(), error) {
	s.estimate = estimate
	return ctx, func() { s.done = s.count() == 1 }, nil
}

func TestARequestUnderWayHasAPricedEstimate(t *testing.T) {
	store, amended := &tracker{}, 0
	m, err := meter.New(meter.Config{
		Store: store, Price: pricing(map[string]meter.Price{"/A": {Input: 1e6, Output: 2e6}}),
		Attribute: func(_ *http.Request, a *meter.Attribution) { a.KeyID = "k" },
		Amend:     func(*http.Request, *usagestore.Event) { amended++ },
	})
	require.NoError(t, err)
	var early, late usagestore.Event
	m.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		early = store.estimate()
		answering(sseType, contentChunk, contentChunk)(w, r)
		late = store.estimate()
		answering(sseType, usageChunk, doneChunk)(w, r)
	})).ServeHTTP(httptest.NewRecorder(), post(chat, streamRequest))

	assert.Equal(t, "A 1+0=1 failed usage_estimated", summary(early))
	assert.Equal(t, "A 1+2=3 content=8 failed usage_estimated", summary(late))
	assert.InDelta(t, 5, late.CostTotalUSD, 0)
	assert.Equal(t, []string{"k", store.events[0].RequestID}, []string{late.APIKeyID, late.RequestID})
	assert.True(t, store.done, "it is done once its event is stored")
	assert.Equal(t, 1, amended)
	assert.Equal(t, meter.Stats{Events: 1}, m.Stats())
}
