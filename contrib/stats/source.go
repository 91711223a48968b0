// Package stats describes the Stats of tollgate's parts as metrics, for any metrics library.
//
// Give its sources to the Watch of contrib/prom or contrib/otel. Those of the two stores that link
// a database driver are in the packages pgstats and dbistats, so that this one links none.
package stats

import "iter"

// Kind says how a metric's value moves.
type Kind int

// The kinds.
const (
	Counter Kind = iota // only grows, from zero when the part is made
	Gauge               // says how things are now; a state is 1 or 0
)

// Bytes is the Unit of a size.
const Bytes = "By"

// Metric describes one number, or one for each value of a label.
type Metric struct {
	// Name and Unit are as OpenTelemetry writes them: "tollgate.meter.events" and "{event}".
	Name, Unit string
	Kind       Kind
	Help       string
	// Label is the name of its one label, or empty.
	Label string
}

// Sample is the value of a metric at one moment.
type Sample struct {
	// Metric is an index of the source's Metrics.
	Metric int
	// Label is the value of the metric's label, if it has one.
	Label string
	Value int64
}

// Source is the metrics of one part. The zero Source stands for a part that a proxy lacks: it has
// no Metrics, and its Samples is nil.
type Source struct {
	Metrics []Metric
	// Samples takes a new snapshot each time that it is iterated over. It is safe for
	// concurrent use.
	Samples iter.Seq[Sample]
}

// Field is a metric, and its place in a snapshot of type S.
type Field[S any] struct {
	metric Metric
	read   func(snapshot *S) map[string]int64 // by the label's value
}

// NewSource returns a source that reads the fields from one snapshot of a part at a time. For a
// nil part it returns the zero Source.
func NewSource[P, S any](part *P, snapshot func(*P) S, fields ...Field[S]) Source {
	if part == nil {
		return Source{}
	}
	source := Source{Samples: func(yield func(Sample) bool) {
		s := snapshot(part)
		for i, field := range fields {
			for label, value := range field.read(&s) {
				if !yield(Sample{Metric: i, Label: label, Value: value}) {
					return
				}
			}
		}
	}}
	for _, field := range fields {
		source.Metrics = append(source.Metrics, field.metric)
	}
	return source
}

// Count returns the field of a counter.
func Count[S any](name, unit, help string, read func(*S) int64) Field[S] {
	return single(Metric{Name: name, Unit: unit, Kind: Counter, Help: help}, read)
}

// CountBy returns the field of a counter with a label, which must have few values.
func CountBy[S any](label, name, unit, help string, read func(*S) map[string]int64) Field[S] {
	return Field[S]{Metric{Name: name, Unit: unit, Kind: Counter, Help: help, Label: label}, read}
}

// Level returns the field of a gauge.
func Level[S any, N int | int64](name, unit, help string, read func(*S) N) Field[S] {
	return single(Metric{Name: name, Unit: unit, Kind: Gauge, Help: help}, func(s *S) int64 { return int64(read(s)) })
}

// State returns the field of a gauge that is 1 or 0.
func State[S any](name, help string, read func(*S) bool) Field[S] {
	return Level(name, "", help, func(s *S) int {
		if read(s) {
			return 1
		}
		return 0
	})
}

func single[S any](metric Metric, read func(*S) int64) Field[S] {
	return Field[S]{metric, func(s *S) map[string]int64 { return map[string]int64{"": read(s)} }}
}
