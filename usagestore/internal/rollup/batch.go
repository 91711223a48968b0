package rollup

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

// shape is what the rollups keep of an event. Clients choose the end user, so that is left out.
var shape = relation.Shape{
	Names:   []usagestore.Dimension{usagestore.ByKey, usagestore.ByModel, usagestore.ByRequestedModel, usagestore.ByProvider},
	Outcome: true,
}

// batch gathers what is to be added to a table of sums.
type batch struct {
	table  Table
	series map[seriesName][]*series // those that an event counts in
	unique map[seriesName]*series
	rows   map[rowKey]*row
}

// seriesName is what the events of a row have in common, beside their time.
type seriesName struct {
	depth int64
	names report.Names
	ok    int64
}

type series struct {
	seriesName
	hash int64
}

type rowKey struct {
	span   Span
	bucket int64
	*series
}

type row struct {
	rowKey
	sums   report.Sums
	lastID int64
}

func newBatch(table Table) *batch {
	return &batch{table, map[seriesName][]*series{}, map[seriesName]*series{}, map[rowKey]*row{}}
}

// add takes the sums of one quarter hour.
func (b *batch) add(part *relation.Row) {
	for _, s := range b.seriesOf(part) {
		b.addTo(rowKey{Ever, 0, s}, part)
		if part.At != relation.Undated {
			for _, span := range b.table.Spans(s.depth) {
				b.addTo(rowKey{span, span.Floor(part.At), s}, part)
			}
		} else if s.depth == 0 { // where a query, which lists the months, will find it
			b.addTo(rowKey{Month, relation.Undated, s}, part)
		}
	}
}

func (b *batch) addTo(key rowKey, part *relation.Row) {
	r, ok := b.rows[key]
	if !ok {
		r = &row{rowKey: key, lastID: part.LastID}
		b.rows[key] = r
	}
	r.sums.Add(&part.Sums)
	r.lastID = max(r.lastID, part.LastID)
}

// seriesOf returns those that count the events of part.
func (b *batch) seriesOf(part *relation.Row) []*series {
	key := part.Names.Key
	own := seriesName{OwnDepth(key), part.Names, part.OK}
	all, known := b.series[own]
	if known {
		return all
	}
	names := []seriesName{own, {depth: merged + own.depth, names: report.Names{Key: key}}}
	for segments := range own.depth {
		ancestor := own
		ancestor.depth, ancestor.names.Key = -segments, keytree.Cut(key, int(segments))
		names = append(names, ancestor)
	}
	for _, name := range names {
		if b.unique[name] == nil {
			b.unique[name] = &series{name, name.hash()}
		}
		all = append(all, b.unique[name])
	}
	b.series[own] = all
	return all
}

// hash stands for the names in the primary key, for which they could be too long. It is
// cryptographic, or a client could find a model's name that takes the place of another.
func (s *seriesName) hash() int64 {
	text := binary.AppendVarint(nil, s.ok)
	for _, d := range shape.Names {
		name := *s.names.Field(d)
		text = append(binary.AppendUvarint(text, uint64(len(name))), name...)
	}
	sum := sha256.Sum256(text)
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

// sorted returns the rows in the order of the index.
func (b *batch) sorted() []*row {
	rows := make([]*row, 0, len(b.rows))
	for _, r := range b.rows {
		rows = append(rows, r)
	}
	slices.SortFunc(rows, func(x, y *row) int {
		if c := cmp.Or(cmp.Compare(x.span, y.span), cmp.Compare(x.depth, y.depth), cmp.Compare(x.bucket, y.bucket)); c != 0 {
			return c
		}
		return cmp.Or(strings.Compare(x.names.Key, y.names.Key), cmp.Compare(x.hash, y.hash))
	})
	return rows
}
