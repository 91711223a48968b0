package meter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/inbound"
)

// Stats is a snapshot of a meter's counters.
type Stats struct {
	// Events counts the metered requests. The next four count among those.
	Events int64
	// Lost counts the events that the store failed to take, and that were logged.
	Lost int64
	// Estimated counts the answers whose usage never came.
	Estimated int64
	// Unpriced counts the events in which a model has no price.
	Unpriced int64
	// WithoutKeyID counts the events that name nobody to bill.
	WithoutKeyID int64

	// Running is the number of metered requests under way now.
	Running int
	// Refused counts the requests that were not served: after Shutdown, while the store had no
	// room, or while their key had too many abandoned ones running.
	Refused int64
	// Limited counts the requests that Config.Limits did not admit.
	Limited int64
}

// maxWarnings bounds the memory of warnings, since clients may choose the names in them.
const maxWarnings = 1000

type counters struct {
	events, lost, estimated, unpriced, withoutKeyID, refused, limited atomic.Int64

	noRoomAt, limiterFailedAt atomic.Int64 // the minute in which that was last logged

	mu     sync.Mutex
	warned map[warning]bool
}

type warning struct{ message, provider, model string }

// Stats returns the counters.
func (m *Meter) Stats() Stats {
	return Stats{
		Events:       m.counts.events.Load(),
		Lost:         m.counts.lost.Load(),
		Estimated:    m.counts.estimated.Load(),
		Unpriced:     m.counts.unpriced.Load(),
		WithoutKeyID: m.counts.withoutKeyID.Load(),
		Running:      m.running.size(),
		Refused:      m.counts.refused.Load(),
		Limited:      m.counts.limited.Load(),
	}
}

// count counts an event that is about to be stored, and warns of what it lacks.
func (m *Meter) count(d *draft) {
	e := &d.event
	m.counts.events.Add(1)
	if d.estimated {
		m.counts.estimated.Add(1)
	}
	if d.isUnpriced() {
		m.counts.unpriced.Add(1)
		w := warning{"meter: a model has no price, so its work is not billed at its own", column.CleanKey(e.Provider), column.CleanKey(*d.unpriced)}
		if m.counts.isFirst(w) {
			m.config.Logger.Warn(w.message, "provider", w.provider, "model", w.model)
		}
	}
	if e.APIKeyID == "" && m.counts.withoutKeyID.Add(1) == 1 {
		m.config.Logger.Warn("meter: an event has no key id, so nobody is billed for it; give tokens a KeyID, or set one in Config.Attribute")
	}
}

func (c *counters) isFirst(w warning) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.warned[w] || len(c.warned) == maxWarnings {
		return false
	}
	if c.warned == nil {
		c.warned = map[warning]bool{}
	}
	c.warned[w] = true
	return true
}

func (m *Meter) noteInvalidPrice(provider, model string, err error) {
	w := warning{"meter: a price is invalid, and is not used", column.CleanKey(provider), column.CleanKey(model)}
	if m.counts.isFirst(w) {
		m.config.Logger.Error(w.message, "provider", w.provider, "model", w.model, "error", err)
	}
}

func (m *Meter) noteRefusedOption(provider string) {
	w := warning{
		message:  "meter: an upstream refuses include_usage, so its streams are requested twice; list its provider in Config.NoUsageOption",
		provider: column.CleanKey(provider),
	}
	if m.counts.isFirst(w) {
		m.config.Logger.Warn(w.message, "provider", w.provider)
	}
}

func (m *Meter) noteMisplaced() {
	w := warning{message: "meter: " + inbound.MisplacedMeter}
	if m.counts.isFirst(w) {
		m.config.Logger.Error(w.message)
	}
}

func (m *Meter) noteNoRoom(cause error) {
	if firstThisMinute(&m.counts.noRoomAt) {
		m.config.Logger.Error("meter: the usage store has no room for more events, so requests get 503", "cause", cause)
	}
}

func (m *Meter) noteLimiterFailed(cause error) {
	if firstThisMinute(&m.counts.limiterFailedAt) {
		m.config.Logger.Error("meter: Config.Limits has failed, so requests get 503", "cause", cause)
	}
}

func firstThisMinute(last *atomic.Int64) bool {
	minute := time.Now().Unix() / 60
	return last.Swap(minute) != minute
}
