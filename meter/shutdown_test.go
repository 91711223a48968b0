package meter_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/meter"
)

func TestShutdownWaitsForRequestsThatEndInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(t, meter.Config{})
		go c.serve(post(chat, plainRequest), func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Minute)
			answering(jsonType, plainAnswer)(w, r)
		})
		synctest.Wait()
		assert.Equal(t, 1, c.meter.Stats().Running)
		require.NoError(t, c.meter.Shutdown(t.Context()))
		assert.Equal(t, "A-1 7+3=10", summary(c.only(t)))

		for _, path := range []string{chat, "/api/show"} {
			assert.Equal(t, http.StatusServiceUnavailable, c.serve(post(path, plainRequest), nil).Code)
		}
		require.NoError(t, c.meter.Shutdown(t.Context()))
		assert.Equal(t, 1, c.count())
	})
}

func TestShutdownBillsWhatItCutsOffWithoutWaitingForTheHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testserver.Log
		c := newChain(t, meter.Config{Logger: log.Logger()})
		var clients sync.WaitGroup
		for range 10 {
			clients.Go(func() {
				w := c.serve(post(chat, streamRequest), func(w http.ResponseWriter, r *http.Request) {
					answering(sseType, contentChunk)(w, r)
					time.Sleep(time.Hour) // whatever its context says
					_, err := io.WriteString(w, contentChunk+usageChunk+doneChunk)
					assert.Error(t, err)
				})
				assert.Equal(t, contentChunk, w.Body.String(), "nothing passes after the bill")
			})
		}
		clients.Go(func() {
			assert.Equal(t, http.StatusServiceUnavailable, c.serve(post(chat, plainRequest), neverAnswering).Code)
		})
		synctest.Wait()

		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, c.meter.Shutdown(ctx), context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(began))
		rows := map[string]int{}
		for _, e := range c.events {
			rows[summary(e)]++
		}
		assert.Equal(t, map[string]int{"A 1+1=2 content=4 failed usage_estimated": 10, "A 1+0=1 failed usage_estimated": 1}, rows)
		assert.Equal(t, 1, log.Count("requests=11"))

		clients.Wait()
		assert.Equal(t, 11, c.count())
	})
}

func TestShutdownFreesAHandlerWhoseClientDoesNotRead(t *testing.T) {
	c := newChain(t, meter.Config{})
	server := httptest.NewServer(c.around(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			answering(sseType, contentChunk)(w, r)
		}
	})))
	response := call(t.Context(), t, server, streamRequest)
	defer response.Body.Close()

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.Error(t, c.meter.Shutdown(ended))
	server.Close() // which waits for the handler
	_, err := io.Copy(io.Discard, response.Body)
	require.Error(t, err, "the stream must not look whole")
	assert.Equal(t, "the proxy shut down before the answer ended", c.only(t).ErrorMessage)
}
