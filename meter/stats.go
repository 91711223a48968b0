package meter

import (
	"sync"
	"sync/atomic"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore"
)

// Stats is a snapshot of a meter's counters.
type Stats struct {
	// Events counts the metered requests. The others count among those.
	Events int64
	// Lost counts the events that the store failed to take, and that were logged.
	Lost int64
	// Estimated counts the answers whose usage never came.
	Estimated int64
	// Unpriced counts the events of models without a price.
	Unpriced int64
	// WithoutKeyID counts the events that name nobody to bill.
	WithoutKeyID int64
}

// maxWarnedModels bounds the memory of warnings, since clients may choose the names.
const maxWarnedModels = 1000

type counters struct {
	events, lost, estimated, unpriced, withoutKeyID atomic.Int64

	mu     sync.Mutex
	warned map[[2]string]bool // by provider and model
}

// Stats returns the counters.
func (m *Meter) Stats() Stats {
	return Stats{
		Events:       m.counts.events.Load(),
		Lost:         m.counts.lost.Load(),
		Estimated:    m.counts.estimated.Load(),
		Unpriced:     m.counts.unpriced.Load(),
		WithoutKeyID: m.counts.withoutKeyID.Load(),
	}
}

func (m *Meter) noteUnpriced(event *usagestore.Event) {
	m.counts.unpriced.Add(1)
	model := column.CleanKey(event.Model)
	if m.counts.firstWarning([2]string{event.Provider, model}) {
		m.config.Logger.Warn("meter: a model has no price, so its events cost nothing", "provider", event.Provider, "model", model)
	}
}

func (c *counters) firstWarning(model [2]string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.warned[model] || len(c.warned) == maxWarnedModels {
		return false
	}
	if c.warned == nil {
		c.warned = map[[2]string]bool{}
	}
	c.warned[model] = true
	return true
}

func (m *Meter) noteUnattributed() {
	if m.counts.withoutKeyID.Add(1) == 1 {
		m.config.Logger.Warn("meter: an event has no key id, so nobody is billed for it; give tokens a KeyID, or set one in Amend")
	}
}
