package limit

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/tollgate/tollgate/internal/safelog"
	"github.com/tollgate/tollgate/limit/internal/memory"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// Ledger keeps the limits, and the shares of them that the limiters of a fleet have taken. Package
// ledger has the one in the usage database. Its methods are for a [Limiter] alone.
type Ledger interface{ protocol.Ledger }

// NewMemoryLedger returns a ledger for the limiters of one process, which keeps nothing. It is for
// unit tests. It reads no usage events, so a limit counts only what has been settled under it.
func NewMemoryLedger() Ledger { return memory.New(time.Now) }

// Config configures a [Limiter].
type Config struct {
	// Ledger is required.
	Ledger Ledger
	// FailOpen admits a request when the ledger cannot be reached and no lease covers it. By default
	// it is refused. A limit that is known to be exhausted refuses either way.
	FailOpen bool

	// OnThreshold is called when the spend under a USD limit reaches one of Thresholds, which are
	// shares of its Max: 0.8 and 1 by default. One limiter of the fleet makes the call, once for each
	// period and Max. Calls come one at a time, off the path of requests, and a panic is logged.
	// Close waits for them, so they must not call it.
	OnThreshold func(status Status, threshold float64) `json:"-"`
	Thresholds  []float64

	// Logger hears of outages, and of limits with a [Status.Problem]. Nil means [slog.Default].
	Logger *slog.Logger
}

func (c Config) resolve() (Config, error) {
	if c.Ledger == nil {
		return c, errors.New("Config.Ledger is required")
	}
	for _, threshold := range c.Thresholds {
		if threshold <= 0 || threshold > 1 || math.IsNaN(threshold) {
			return c, fmt.Errorf("Config.Thresholds has %v, and takes shares above 0 and up to 1, such as 0.8", threshold)
		}
	}
	switch {
	case c.OnThreshold == nil:
		c.Thresholds = nil
	case len(c.Thresholds) == 0:
		c.Thresholds = []float64{0.8, 1}
	default:
		c.Thresholds = slices.Compact(slices.Sorted(slices.Values(c.Thresholds)))
	}
	c.Logger = safelog.New(c.Logger)
	return c, nil
}
