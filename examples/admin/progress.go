package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

const (
	progressInterval = 250 * time.Millisecond
	eraseLine        = "\r\x1b[K"
)

// isTerminal is true for /dev/null too, where nobody minds.
func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// withStatusLine lets progress be shown on w, if that is a terminal.
func withStatusLine(w io.Writer) io.Writer {
	if !isTerminal(w) || os.Getenv("TERM") == "dumb" {
		return w
	}
	return &statusLine{terminal: w}
}

// statusLine is a terminal with a last line that is written over. Other output erases it first.
type statusLine struct {
	mu       sync.Mutex
	terminal io.Writer
	shown    bool
}

func (s *statusLine) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shown {
		s.shown = false
		fmt.Fprint(s.terminal, eraseLine)
	}
	return s.terminal.Write(p)
}

func (s *statusLine) show(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown = true
	fmt.Fprint(s.terminal, eraseLine+text)
}

// progress shows that a piece of work is running, for how long, and how far it has got.
type progress struct {
	// stop erases the line. It can be repeated.
	stop func()

	mu     sync.Mutex
	detail string
}

// startProgress shows nothing for quick work, or if standard error is no terminal.
func (c command) startProgress(work string) *progress {
	p := &progress{stop: func() {}}
	line, ok := c.stderr.(*statusLine)
	if !ok {
		return p
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { p.draw(line, work, stopped) })
	p.stop = sync.OnceFunc(func() {
		close(stopped)
		drawing.Wait()
		_, _ = line.Write(nil)
	})
	return p
}

func (p *progress) draw(line *statusLine, work string, stopped <-chan struct{}) {
	for began, ticks := time.Now(), time.Tick(progressInterval); ; {
		select {
		case <-stopped:
			return
		case <-ticks:
		}
		p.mu.Lock()
		detail := p.detail
		p.mu.Unlock()
		line.show(fmt.Sprintf("%s (%v)%s", work, time.Since(began).Truncate(time.Second), detail))
	}
}

// set says how far the work has got.
func (p *progress) set(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detail = ": " + fmt.Sprintf(format, args...)
}
