package ledgerdb

import (
	"sync"
	"sync/atomic"

	"github.com/tollgate/tollgate/usagestore/internal/backlog"
	"github.com/tollgate/tollgate/usagestore/internal/writer"
)

// commits tells when the events that a store had at some moment are all in the table. That is when
// the writer is done with them, and those that it has postponed have left the backlog.
type commits struct {
	events  *writer.Writer
	backlog backlog.Backlog
	// replayed is an earlier value of the writer's Postponed. The events that it counted have all left
	// the backlog.
	replayed atomic.Int64

	mu sync.Mutex
	// watched is the next value for replayed, and gone reports whether its events have left too. It is
	// nil while nothing is being watched.
	gone    func() bool
	watched int64
}

func (c *commits) barrier() func() bool {
	mark := c.events.Mark()
	return func() bool {
		postponed, settled := mark.Settled()
		return settled && postponed <= c.replayed.Load()
	}
}

// watchBacklog brings replayed up to date. While events are postponed, it lists the spool.
func (c *commits) watchBacklog() {
	postponed := c.events.Postponed()
	if postponed == c.replayed.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gone == nil {
		c.watched, c.gone = c.events.Postponed(), c.backlog.Watch()
	}
	if c.gone() {
		c.replayed.Store(c.watched)
		c.gone = nil
	}
}
