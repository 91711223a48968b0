package jsonlog

import (
	"context"
	"iter"
	"runtime"

	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// source reads one layout. It serves one call of a reading method.
type source interface {
	// all yields tasks that between them read the whole log, in the order of writing.
	all(ctx context.Context) iter.Seq2[task, error]
	// again reads events a second time. It is safe for concurrent use.
	again(places []string) ([]entry, error)
	close() error
}

// task decodes a part of the log. Several run at once.
type task func() ([]entry, error)

// entry is an event, or why a line or a file is none.
type entry struct {
	record *record.Record
	// place says where the event is. Places sort in the order of writing.
	place string

	unreadable error
}

// tally counts the entries of a whole log.
type tally struct {
	readable, unreadable int64
}

// runTasks yields the entries of tasks in their order, while it runs the next few. An error
// is the last thing that it yields.
func runTasks(ctx context.Context, tasks iter.Seq2[task, error]) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		var running []*future
		defer func() {
			for _, f := range running {
				<-f.done
			}
		}()
		// finish yields the results of the oldest tasks, until only so many are left.
		finish := func(left int) bool {
			for ; len(running) > left; running = running[1:] {
				if !running[0].yieldAll(yield) {
					return false
				}
			}
			return true
		}

		ahead := 2 * min(runtime.GOMAXPROCS(0), 8)
		for t, err := range tasks {
			if err == nil {
				err = context.Cause(ctx)
			}
			if err != nil {
				yield(entry{}, err)
				return
			}
			if running = append(running, start(t)); !finish(ahead) {
				return
			}
		}
		finish(0)
	}
}

// future is a task that has been started.
type future struct {
	done    chan struct{}
	entries []entry
	err     error
}

func start(t task) *future {
	f := &future{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.entries, f.err = t()
	}()
	return f
}

// yieldAll waits for the task, and reports whether to go on to the next.
func (f *future) yieldAll(yield func(entry, error) bool) bool {
	if <-f.done; f.err != nil {
		yield(entry{}, f.err)
		return false
	}
	for _, e := range f.entries {
		if !yield(e, nil) {
			return false
		}
	}
	return true
}

// tasksFor yields tasks that each give some of places to read.
func tasksFor(places iter.Seq2[string, error], read func(places []string) ([]entry, error)) iter.Seq2[task, error] {
	const perTask = 128
	return func(yield func(task, error) bool) {
		var group []string
		flush := func() bool {
			own := group
			group = make([]string, 0, perTask)
			return yield(func() ([]entry, error) { return read(own) }, nil)
		}
		for place, err := range places {
			if err != nil {
				yield(nil, err)
				return
			}
			if group = append(group, place); len(group) == perTask && !flush() {
				return
			}
		}
		if len(group) > 0 {
			flush()
		}
	}
}
