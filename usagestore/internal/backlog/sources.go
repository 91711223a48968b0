package backlog

import (
	"errors"

	"github.com/tollgate/tollgate/usagestore/internal/inflight"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/spool"
)

// eventSource is the [Source] of a spool's events.
type eventSource struct {
	*spool.Reader
	spool *Spool
	batch []parsedLine
}

type parsedLine struct {
	text   []byte
	record *record.Record // nil if err is set
	err    error
}

func (s *eventSource) Next(limit int) (Batch, error) {
	lines, err := s.Reader.Next(limit)
	batch := Batch{Rule: record.SameEvent, Entries: len(lines)}
	s.batch = s.batch[:0]
	for _, line := range lines {
		r, err := record.Parse(line)
		s.batch = append(s.batch, parsedLine{line, r, err})
		if err != nil {
			batch.Unreadable++
		} else {
			batch.Records = append(batch.Records, r)
		}
	}
	batch.Records = batch.Rule.Distinct(batch.Records)
	return batch, err
}

func (s *eventSource) Consume() error {
	var rejected []byte
	for _, line := range s.batch {
		if line.err != nil {
			s.spool.log.Warn("usage spool: a line cannot be read, and is kept under rejected/", "cause", line.err)
		}
		if line.err != nil || line.record.State == record.Lost {
			rejected = append(append(rejected, line.text...), '\n')
		}
	}
	s.spool.reject(rejected)
	s.batch = nil
	return s.Reader.Consume()
}

// noteSource is the [Source] of the requests that were under way when a process died.
type noteSource struct {
	spool *Spool

	file    *spool.Journal // nil between files
	records []*record.Record
	batch   int // how many of them the last Next returned
	skipped error
}

func (s *noteSource) More() (bool, error) {
	for s.file == nil {
		s.file, s.skipped = s.spool.dir.ClaimNotes()
		if s.file == nil {
			return false, nil
		}
		text, err := s.file.Lines()
		if err != nil {
			return false, errors.Join(err, s.Release())
		}
		s.records, s.batch = inflight.Recover(text), 0
		if err := s.Consume(); err != nil { // which deletes a file that has no record
			return false, err
		}
	}
	return true, nil
}

func (s *noteSource) Next(limit int) (Batch, error) {
	if more, err := s.More(); !more {
		return Batch{}, err
	}
	s.batch = min(limit, len(s.records))
	return Batch{Records: s.records[:s.batch], Rule: record.SameRequest, Entries: s.batch}, nil
}

func (s *noteSource) Consume() error {
	_, refused := unwritten(s.records[:s.batch])
	s.spool.reject(record.Lines(refused))
	s.records, s.batch = s.records[s.batch:], 0
	if len(s.records) > 0 {
		return nil
	}
	file := s.file
	s.file = nil
	return file.Discard()
}

func (s *noteSource) Skipped() error { return s.skipped }

func (s *noteSource) Release() error {
	file := s.file
	if file == nil {
		return nil
	}
	s.file, s.records = nil, nil
	return file.Release()
}
