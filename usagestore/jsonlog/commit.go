package jsonlog

import (
	"fmt"
	"sync"

	"github.com/tollgate/tollgate/usagestore"
)

// committer is a group commit: callers that arrive during one commit share the next. The
// first of them runs it, so there is no goroutine to hand over to.
type committer struct {
	commit func(lines []byte) error

	mu   sync.Mutex
	next *batch // the one that callers join, or nil
	last *batch // the one that began last, or nil
}

type batch struct {
	lines []byte
	done  sync.WaitGroup
	err   error
}

// add returns the result of a commit that has line, and that began after the call. It may
// append to line.
func (c *committer) add(line []byte) error {
	c.mu.Lock()
	if b := c.next; b != nil {
		b.lines = append(b.lines, line...)
		c.mu.Unlock()
		b.done.Wait()
		return b.err
	}
	b, before := &batch{lines: line}, c.last
	b.done.Add(1)
	defer b.done.Done()
	c.next = b
	c.mu.Unlock()

	if before != nil {
		before.done.Wait()
	}
	c.mu.Lock()
	c.next, c.last = nil, b
	c.mu.Unlock()
	b.err = c.commit(b.lines)
	return b.err
}

// unknownOutcome marks a failure after which the events may or may not be in the log.
func unknownOutcome(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", usagestore.ErrOutcomeUnknown, err)
}
