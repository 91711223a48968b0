// Package extsort sorts any number of short strings in constant memory. It writes sorted runs
// to a temporary file, and merges them. What fits one run needs no file.
package extsort

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Options say how to sort.
type Options struct {
	Descending bool
	// Limit is the most strings to yield. Zero is all.
	Limit int
	// RunLength is the most strings to hold in memory. The default takes about 6 MB.
	RunLength int
}

// Sort yields the strings of input, byte by byte in order. An error is the last thing that it
// yields.
func Sort(input iter.Seq2[string, error], options Options) iter.Seq2[string, error] {
	options.RunLength = cmp.Or(options.RunLength, 1<<17)
	return func(yield func(string, error) bool) {
		s := sorter{Options: options}
		defer s.runs.close()
		given := 0
		err := s.sort(input, func(text string) bool {
			given++
			return yield(text, nil) && given != options.Limit
		})
		if err != nil {
			yield("", err)
		}
	}
}

type sorter struct {
	Options
	held []string
	runs runFile
}

func (s *sorter) sort(input iter.Seq2[string, error], yield func(string) bool) error {
	for text, err := range input {
		if err == nil && len(s.held) == s.RunLength {
			err = s.makeRoom()
		}
		if err != nil {
			return err
		}
		s.held = append(s.held, text)
	}
	s.sortHeld()
	if s.runs.file == nil {
		slices.Values(s.held)(yield)
		return nil
	}
	if err := s.runs.add(s.held); err != nil {
		return err
	}
	s.held = nil
	return s.runs.merge(s.compare, yield)
}

func (s *sorter) compare(a, b string) int {
	if s.Descending {
		return strings.Compare(b, a)
	}
	return strings.Compare(a, b)
}

// sortHeld also drops the strings that are beyond the limit already.
func (s *sorter) sortHeld() {
	slices.SortFunc(s.held, s.compare)
	if s.Limit > 0 {
		s.held = s.held[:min(s.Limit, len(s.held))]
	}
}

func (s *sorter) makeRoom() error {
	if s.sortHeld(); len(s.held) <= s.RunLength/2 {
		return nil
	}
	run := s.held
	s.held = s.held[:0]
	return s.runs.add(run)
}
