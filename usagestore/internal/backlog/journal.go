package backlog

import (
	"bytes"
	"log/slog"
	"sync"

	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/spool"
)

var lineBuffers = sync.Pool{New: func() any { return new([]byte) }}

// journal is the [Journal] of a spool. Its first Add creates its file, and the other
// methods are called only once every Add has returned.
type journal struct {
	dir *spool.Dir
	log *slog.Logger

	create sync.Once
	file   *spool.Journal // nil if there is none
	err    error          // of creating it
}

func (j *journal) Add(r *record.Record) error {
	j.create.Do(func() { j.file, j.err = j.dir.NewJournal() })
	if j.err != nil {
		return j.err
	}
	line := lineBuffers.Get().(*[]byte)
	defer lineBuffers.Put(line)
	*line = r.AppendLine((*line)[:0])
	return j.file.Write(*line)
}

func (j *journal) Load() (records []*record.Record, err error) {
	if j.file == nil {
		return nil, nil
	}
	text, err := j.file.Lines()
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		r, err := record.Parse(line)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

func (j *journal) Release() bool {
	if j.file == nil {
		return false
	}
	if err := j.file.Release(); err != nil {
		j.log.Error("usage spool: queued events may not survive a power failure", "error", err)
	}
	j.file = nil
	return true
}

func (j *journal) Discard() {
	if j.file == nil {
		return
	}
	if err := j.file.Discard(); err != nil { // a replay will skip its lines
		j.log.Warn("usage spool: a finished file cannot be removed", "error", err)
	}
	j.file = nil
}
