package writer

import (
	"context"
	"errors"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Flush is the batches that were queued at one moment, and are now being written.
type Flush struct{ batches []*batch }

// Flush starts to write what is queued.
func (w *Writer) Flush() Flush { return Flush{w.queue.flush(false)} }

// Close is a last Flush, which includes the writes that callers are waiting for. Later
// records go straight to the backlog.
func (w *Writer) Close() Flush { return Flush{w.queue.flush(true)} }

// Wait counts the events by what became of them. It fails if any was lost, or if ctx ends
// first; the writing then goes on.
func (f Flush) Wait(ctx context.Context) (sum usagestore.FlushResult, err error) {
	var lastLoss error
	for _, b := range f.batches {
		err = await.Closed(ctx, b.settled)
		if err != nil {
			break
		}
		sum.Written += b.result.Written
		sum.Spooled += b.result.Spooled
		sum.Held += b.result.Held
		sum.Lost += b.result.Lost
		if b.lastLoss != nil {
			lastLoss = b.lastLoss
		}
	}
	return sum, errors.Join(err, record.LossError(sum.Lost, lastLoss))
}

// InMemory returns the queued events that the death of the process would lose.
func (w *Writer) InMemory() []usagestore.Event { return w.queue.unjournaled() }
