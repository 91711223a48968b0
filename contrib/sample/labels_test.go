package sample_test

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/contrib/sample"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
)

func newLabeler(t *testing.T, config sample.Config) *sample.Labeler {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	l, err := sample.NewLabeler(config)
	require.NoError(t, err)
	return l
}

func request(keyID, model string, status int) *meter.Observation {
	return &meter.Observation{Operation: meter.Chat, Event: usagestore.Event{
		APIKeyID: keyID, Provider: "p", RequestedModel: model, Model: model, StatusCode: status, OK: status == 200,
	}}
}

// flood has a key id send a thousand names, and returns how many got labels.
func flood(l *sample.Labeler, keyID string, change func(*meter.Observation)) (labelled int) {
	for i := range 1000 {
		o := request(keyID, fmt.Sprint(keyID, i), 200)
		change(o)
		if l.Of(o).Model != sample.Other {
			labelled++
		}
	}
	return labelled
}

func TestAModelHasALabelOnceItHasBeenServed(t *testing.T) {
	l := newLabeler(t, sample.Config{})
	assert.Equal(t, sample.Labels{Operation: meter.Chat, Provider: "p", Model: "other", Error: "503"}, l.Of(request("k", "A", 503)))

	served := request("k", "A", 200)
	served.Event.Model = "A-1"
	assert.Equal(t, sample.Labels{Operation: meter.Chat, Provider: "p", Model: "A", ResponseModel: "A-1"}, l.Of(served))
	assert.Equal(t, sample.Labels{Operation: meter.Chat, Provider: "p", Model: "A", Error: "503"}, l.Of(request("j", "A", 503)))
}

func TestNamesThatNobodyServedTakeNoPlace(t *testing.T) {
	l := newLabeler(t, sample.Config{MaxModels: 1})
	assert.Zero(t, flood(l, "refused", func(o *meter.Observation) { o.Event.StatusCode, o.Event.OK = 404, false }))
	assert.Zero(t, flood(l, "hung up", func(o *meter.Observation) { o.Event.StatusCode = 499 }))
	assert.Zero(t, flood(l, "error in a stream", func(o *meter.Observation) { o.Event.OK = false }))
	assert.Equal(t, "A", l.Of(request("k", "A", 200)).Model)
}

func TestAnUpstreamThatServesAnyNameLeavesRoom(t *testing.T) {
	var log strings.Builder
	l := newLabeler(t, sample.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	assert.Equal(t, 50, flood(l, "a", func(o *meter.Observation) { o.Unpriced = true }))
	for i, want := range []int{100, 50, 25} {
		assert.Equal(t, want, flood(l, fmt.Sprint("key", i, "-"), func(*meter.Observation) {}))
	}
	assert.Equal(t, "A", l.Of(request("k", "A", 200)).Model)
	assert.Equal(t, "A", l.Of(request("key0-", "A", 200)).Model, "a label is everyone's")
	assert.Equal(t, 1, strings.Count(log.String(), "has no place"))
}

func TestListedModelsAlwaysHaveALabel(t *testing.T) {
	l := newLabeler(t, sample.Config{MaxModels: 1, Models: []string{"A", "B"}})
	assert.Equal(t, "A", l.Of(request("k", "A", 503)).Model)
	assert.Equal(t, 1, flood(l, "k", func(*meter.Observation) {}))
	assert.Equal(t, "B", l.Of(request("k", "B", 200)).Model)
}

func TestEveryLabelIsBoundedAmongManyClients(t *testing.T) {
	l := newLabeler(t, sample.Config{MaxModels: 10})
	var mu sync.Mutex
	providers, models, versions, failures := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	var clients sync.WaitGroup
	l.Of(request("k", "A", 200))
	for client := range 4 {
		clients.Go(func() {
			for i := range 1000 {
				name := fmt.Sprint(client, "-", i)
				junk, answered := request(name, name, 200), request(name, "A", 200)
				junk.Event.Provider, junk.Unpriced, answered.Event.Model = name, i%2 == 0, name
				a, b, c := l.Of(junk), l.Of(answered), l.Of(request(name, "A", i))
				mu.Lock()
				providers[a.Provider], models[a.Model], versions[b.ResponseModel], failures[c.Error] = true, true, true, true
				mu.Unlock()
			}
		})
	}
	clients.Wait()
	// "p" and "A" have each taken a place, and "other" is in each set.
	assert.Len(t, providers, 64)
	assert.Len(t, models, 10+5)
	assert.Len(t, versions, 4)
	assert.Len(t, failures, 20)
}

func TestNamesThatCannotBeLabels(t *testing.T) {
	l := newLabeler(t, sample.Config{})
	for _, name := range []string{"\xff", "a\nb", "a\x00", strings.Repeat("x", 257)} {
		o := request("k", name, 200)
		o.Event.Provider = name
		assert.Equal(t, sample.Labels{Operation: meter.Chat, Provider: "other", Model: "other"}, l.Of(o))
		o.Event.RequestedModel = "A"
		assert.Equal(t, "other", l.Of(o).ResponseModel)

		_, err := sample.NewLabeler(sample.Config{Models: []string{name}})
		assert.ErrorContains(t, err, "Models has")
	}
	nameless := request("", "", 200)
	nameless.Event.Provider = ""
	assert.Equal(t, sample.Labels{Operation: meter.Chat, Provider: "unknown", Model: "unknown", ResponseModel: "unknown"}, l.Of(nameless))
}

func TestErrors(t *testing.T) {
	l := newLabeler(t, sample.Config{})
	for status, want := range map[int]string{200: "", 206: "incomplete", 302: "3xx", 418: "4xx", 429: "429", 529: "529", 999: "5xx"} {
		assert.Equal(t, want, l.Of(request("k", "A", status)).Error)
	}
}
