package rollup

import (
	"time"

	"github.com/tollgate/tollgate/internal/keytree"
)

// Span is the length of a bucket of time, in UTC. The tables store its value.
type Span int64

// The spans. Ever has a single bucket, at zero.
const (
	Quarter Span = iota + 1
	Hour
	Day
	Month
	Ever
)

var widths = [...]int64{Quarter: 900, Hour: 3600, Day: 86400}

// Floor returns the start of the bucket that holds a time. Both are in seconds since 1970.
func (s Span) Floor(at int64) int64 {
	switch s {
	case Ever:
		return 0
	case Month:
		year, month, _ := time.Unix(at, 0).UTC().Date()
		return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).Unix()
	default:
		return at - (at%widths[s]+widths[s])%widths[s]
	}
}

// Next returns the start of the bucket after the one that holds a time.
func (s Span) Next(at int64) int64 {
	if s == Month {
		return s.Floor(s.Floor(at) + 31*widths[Day])
	}
	return s.Floor(at) + widths[s]
}

// Ceil returns the first start of a bucket that is not before a time.
func (s Span) Ceil(at int64) int64 { return s.Next(at - 1) }

// Table is one of the two tables of sums.
type Table string

// The tables.
const (
	Live   Table = "usage_rollups"
	Pruned Table = "usage_pruned"
)

var (
	withDays     = []Span{Month, Day}
	withHours    = []Span{Month, Day, Hour}
	withQuarters = []Span{Month, Day, Quarter}
	withBoth     = []Span{Month, Day, Hour, Quarter}
)

// Spans returns those that the table has at a depth beside Ever, longest first.
//
// Every zone's days begin on a quarter hour. But one key has so few events in each that the
// events themselves serve as well, for as long as they are there.
func (t Table) Spans(depth int64) []Span {
	switch {
	case depth > merged:
		return withDays
	case t == Pruned:
		return withQuarters
	case depth == 0:
		return withBoth
	default:
		return withHours
	}
}

// An event is counted once under its own key id, and once for each of that key's ancestors, so
// that a team costs a query no more than one key does. The column depth tells the rows apart:
//
//	 n  the events of a key of n segments; longer keys than maxDepth all have maxDepth+1
//	-n  the events of all keys below a key of n segments, up to maxDepth
//	 0  all events
//
// A list of all keys is long enough without a row for each of their models, so depth merged+n has
// the events of depth n again, for whole days, with the key id as their only name.
const (
	maxDepth = 3
	merged   = 10
)

// KeysOnly returns the depth to read in place of another, if only key ids matter.
func KeysOnly(depth int64, span Span) int64 {
	if depth > 0 && span >= Day {
		return merged + depth
	}
	return depth
}

// OwnDepth returns the depth of the rows that have the events of key alone.
func OwnDepth(key string) int64 { return int64(min(keytree.Depth(key), maxDepth+1)) }

// Depths returns those of the fewest rows that have each event under a key id once, and that tell
// key ids apart as far as the given number of segments.
func Depths(under string, segments int) (depths []int64) {
	first := int64(1)
	if under != "" {
		first, segments = OwnDepth(under), max(segments, keytree.Depth(under))
	}
	for depth := first; depth <= int64(min(segments, maxDepth+1)); depth++ {
		depths = append(depths, depth)
	}
	if segments <= maxDepth {
		depths = append(depths, -int64(segments))
	}
	return depths
}
