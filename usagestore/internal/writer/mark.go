package writer

// Mark is a place in a writer's queue: after all the records that it had at some moment.
type Mark struct {
	last      *batch // nil if none was waiting
	postponed int64
}

// Mark returns the end of the queue. Unlike Flush, it hurries nothing.
func (w *Writer) Mark() Mark {
	last := w.queue.last() // first, since a batch is counted before it leaves the queue
	return Mark{last, w.Postponed()}
}

// Settled reports whether every record before the mark has its final state. If so, postponed is
// the value of [Writer.Postponed] at a moment when it included those records.
func (m Mark) Settled() (postponed int64, settled bool) {
	if m.last == nil {
		return m.postponed, true
	}
	select {
	case <-m.last.settled:
		return max(m.last.postponed, m.postponed), true
	default:
		return 0, false
	}
}

// Postponed counts the records that have gone to the backlog.
func (w *Writer) Postponed() int64 { return w.postponed.Load() }

func (q *queue) last() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.batches) == 0 {
		return nil
	}
	return q.batches[len(q.batches)-1]
}
