package dbi

import (
	"context"
	"time"
)

// reportLost hands lost records to OnLost once start is closed, and then closes
// done. It uses a goroutine of its own, so that OnLost cannot block the writer.
func (s *Store) reportLost(lost []*record, start <-chan struct{}, done chan<- struct{}) {
	if len(lost) == 0 {
		close(done)
		return
	}
	s.losses.start(func() {
		defer close(done)
		<-start
		for _, r := range lost {
			s.callOnLost(r)
			s.counts.reported.Add(1)
		}
	})
}

// awaitReports waits for done, for as long as the calls of OnLost get anywhere. One
// that is stuck may be waiting for our caller, or be our caller.
func (s *Store) awaitReports(ctx context.Context, done <-chan struct{}) {
	for before := int64(-1); before != s.counts.reported.Load() && ctx.Err() == nil; {
		before = s.counts.reported.Load()
		patience, cancel := context.WithTimeout(ctx, time.Second)
		err := wait(patience, done)
		if cancel(); err == nil {
			return
		}
	}
}

func (s *Store) callOnLost(r *record) {
	log := s.config.Logger.With("request_id", r.event.RequestID, "backend", s.config.Backend, "error", r.lost)
	if s.config.OnLost == nil {
		log.Error("usage event lost", "event", r.event)
		return
	}
	defer func() {
		if p := recover(); p != nil {
			log.Error("usage event lost, and OnLost panicked", "event", r.event, "panic", p)
		}
	}()
	s.config.OnLost(r.event, r.lost)
}
