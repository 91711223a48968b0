package dashboard

import (
	"context"
	"net/http"
	"sync"
)

// maxWaiting is how many requests of one viewer may be at a gate.
const maxWaiting = 64

var errBusy = &problem{http.StatusTooManyRequests, "Too much at once", "Your other pages or exports are still being made. Try again when they are done."}

// gate lets only a few requests of each viewer work at once, so that one cannot take all of the
// database's connections.
type gate struct {
	width int

	mu    sync.Mutex
	lines map[string]*line // by viewer, while it has requests
}

type line struct {
	working chan struct{}
	length  int // working or waiting
}

// enter waits for a turn, which lasts until leave is called.
func (g *gate) enter(ctx context.Context, viewer string) (leave func(), err error) {
	l := g.join(viewer)
	if l == nil {
		return nil, errBusy
	}
	select {
	case l.working <- struct{}{}:
		return func() {
			<-l.working
			g.quit(viewer, l)
		}, nil
	case <-ctx.Done():
		g.quit(viewer, l)
		return nil, errBusy
	}
}

// join returns the viewer's line, or nil if that is full.
func (g *gate) join(viewer string) *line {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.lines[viewer]
	switch {
	case l == nil:
		if g.lines == nil {
			g.lines = map[string]*line{}
		}
		l = &line{working: make(chan struct{}, g.width)}
		g.lines[viewer] = l
	case l.length == maxWaiting:
		return nil
	}
	l.length++
	return l
}

func (g *gate) quit(viewer string, l *line) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.length--; l.length == 0 {
		delete(g.lines, viewer)
	}
}

// line names the viewer and the store that a page reads. A store that hangs then holds up no page of
// another, and a token can still be revoked.
func (v *view) line() string {
	if v.Section == "requests" {
		return "usage " + v.root()
	}
	return v.Section + " " + v.root()
}
