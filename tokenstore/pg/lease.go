package pg

import (
	"sync/atomic"
	"time"
)

// lease is the time up to which cached rows may be used.
type lease struct {
	origin time.Time
	until  atomic.Int64 // since origin, on the monotonic clock
}

func (l *lease) valid() bool { return int64(time.Since(l.origin)) < l.until.Load() }

func (l *lease) extend(until time.Time) { l.until.Store(int64(until.Sub(l.origin))) }

func (l *lease) end() { l.until.Store(0) }
