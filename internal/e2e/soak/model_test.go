//go:build linux

package soak_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/await"
)

// model is the upstream. It keeps a record of what it has produced.
type model struct {
	mu     sync.Mutex
	served map[int64]*work // by serial
	long   map[string]int  // long streams under way, by the URL of their proxy

	// The requests of unheldKey say that they are at the gate, and wait until it is closed.
	atGate, gate chan struct{}
}

func newModel() *model {
	return &model{served: map[int64]*work{}, long: map[string]int{}, atGate: make(chan struct{}), gate: make(chan struct{})}
}

// The serials of the requests under limits begin here.
const (
	firstLimited = 1e9
	firstUnheld  = 2e9
)

// viaHeader is where a client says which proxy it called.
const viaHeader = "X-Via"

// longStreams adds delta to the count of a proxy's long streams, and returns the count.
func (m *model) longStreams(proxy string, delta int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.long[proxy] += delta
	return m.long[proxy]
}

type work struct {
	began  time.Time
	tokens int64
}

// One request in twenty is long: as a stream it takes four seconds, with a token every longPace.
const (
	longPace   = 20 * time.Millisecond
	longTokens = 200
)

// tokenLine is one token of a stream.
const tokenLine = `data: {"choices":[{"delta":{"content":"four"}}]}`

// inputTokens is the serial but, under a limit, no more than the body can hold.
func inputTokens(serial int64) int64 {
	if serial >= firstLimited {
		return serial%61 + 1
	}
	return serial
}

func outputTokens(serial int64) int64 {
	switch {
	case serial >= firstLimited:
		return limitedTokens
	case serial%20 == 0:
		return longTokens
	default:
		return serial%3 + 1
	}
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Seed   int64
		Stream bool
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		return
	}
	done, tokens := &work{began: time.Now()}, outputTokens(request.Seed)
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.served[request.Seed] = done
	}()

	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d}`, inputTokens(request.Seed), tokens)
	if request.Seed >= firstUnheld {
		m.atGate <- struct{}{}
		<-m.gate
	}
	if !request.Stream {
		done.tokens = tokens
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"choices":[{"message":{"content":"hello"}}],%s}`, usage)
		return
	}
	if tokens == longTokens {
		m.longStreams(r.Header.Get(viaHeader), +1)
		defer m.longStreams(r.Header.Get(viaHeader), -1)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for done.tokens < tokens {
		fmt.Fprint(w, tokenLine+"\n\n")
		w.(http.Flusher).Flush()
		done.tokens++
		if !await.Sleep(r.Context(), longPace) {
			return
		}
	}
	fmt.Fprintf(w, "data: {\"choices\":[],%s}\n\ndata: [DONE]\n\n", usage)
}
