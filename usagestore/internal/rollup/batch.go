package rollup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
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

func (b *batch) seriesOf(part *relation.Row) []*series {
	own := seriesName{names: part.Names, ok: part.OK}
	all, known := b.series[own]
	if known {
		return all
	}
	eachDepth(part.Names.Key, func(depth int64, key string) {
		name := own
		name.depth, name.names.Key = depth, key
		if b.unique[name] == nil {
			b.unique[name] = &series{name, name.hash()}
		}
		all = append(all, b.unique[name])
	})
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

// splitKey cuts a key id that another program wrote to what an index takes. No filter is as long.
func splitKey(key string) (head, tail string) {
	end := min(len(key), 2000)
	for end < len(key) && end > 2000-utf8.UTFMax && !utf8.RuneStart(key[end]) {
		end--
	}
	return key[:end], key[end:]
}

var (
	numberColumns = slices.Concat([]string{"span", "depth", "bucket", "series", "ok", "last_id"}, relation.SumColumns[:])
	textColumns   = []string{"api_key_id", "key_tail", "model", "requested_model", "provider"}
)

// write adds the batch to its table.
func (b *batch) write(ctx context.Context, tx database.Session) error {
	rows := make([]*row, 0, len(b.rows))
	for _, r := range b.rows {
		rows = append(rows, r)
	}
	slices.SortFunc(rows, func(x, y *row) int { // as the index is
		if c := cmp.Or(cmp.Compare(x.span, y.span), cmp.Compare(x.depth, y.depth), cmp.Compare(x.bucket, y.bucket)); c != 0 {
			return c
		}
		return cmp.Or(strings.Compare(x.names.Key, y.names.Key), cmp.Compare(x.hash, y.hash))
	})

	insert := fmt.Sprintf("INSERT INTO %s AS old (%s)", b.table, strings.Join(slices.Concat(numberColumns, textColumns), ", "))
	updates := []string{"last_id = CASE WHEN old.last_id > excluded.last_id THEN old.last_id ELSE excluded.last_id END"}
	for _, name := range relation.SumColumns {
		updates = append(updates, fmt.Sprintf("%s = old.%[1]s + excluded.%[1]s", name))
	}
	onConflict := "ON CONFLICT (span, depth, bucket, api_key_id, series) DO UPDATE SET " + strings.Join(updates, ", ")

	const rowsPerStatement = 10_000
	for chunk := range slices.Chunk(rows, rowsPerStatement) {
		if err := tx.InsertArrays(ctx, insert, arraysOf(chunk), onConflict); err != nil {
			return err
		}
	}
	return nil
}

func arraysOf(rows []*row) []database.Array {
	arrays := make([]database.Array, len(numberColumns)+len(textColumns))
	numbers, texts := arrays[:len(numberColumns)], arrays[len(numberColumns):]
	values := make([]int64, 0, len(numbers))
	for _, r := range rows {
		values = append(append(values[:0], int64(r.span), r.depth, r.bucket, r.hash, r.ok, r.lastID), r.sums[:]...)
		for i, n := range values {
			numbers[i].Numbers = append(numbers[i].Numbers, n)
		}
		head, tail := splitKey(r.names.Key)
		for i, text := range [...]string{head, tail, r.names.Model, r.names.RequestedModel, r.names.Provider} {
			texts[i].Texts = append(texts[i].Texts, text)
		}
	}
	return arrays
}
