package dbistats

import (
	"context"
	"sync"
	"time"

	"github.com/tollgate/tollgate/usagestore/dbi"
)

// patience is how long scrapes wait for a call of Stats, from when that call began.
const patience = time.Second

type snapshot struct {
	dbi.Stats
	stale bool
}

// reader calls Stats once at a time, however many scrapes ask and however long it takes.
type reader struct {
	stats func() dbi.Stats

	mu      sync.Mutex
	last    dbi.Stats
	running context.Context // nil between calls; ends with the call, or with our patience
}

func (r *reader) read() snapshot {
	call := r.join()
	<-call.Done()

	r.mu.Lock()
	defer r.mu.Unlock()
	return snapshot{Stats: r.last, stale: r.running == call}
}

// join returns the call that is running, or starts one. Nothing can interrupt a listing of a
// directory, so its goroutine has no owner to stop it.
func (r *reader) join() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		call, finish := context.WithTimeout(context.Background(), patience)
		r.running = call
		go func() {
			defer finish()
			stats := r.stats()
			r.mu.Lock()
			defer r.mu.Unlock()
			r.last, r.running = stats, nil
		}()
	}
	return r.running
}
