package query

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
)

// addBuckets reads each output from the fewest rows of a table that it can do with.
func (p *plan) addBuckets(table rollup.Table, c *cover) {
	if len(c.cells) == 0 {
		return
	}
	d, q, rollups := p.dialect, &p.query, relation.Rollups(p.dialect, string(table))
	var conditions []string
	switch _, to := keytree.Below(q.Under); {
	case q.APIKeyID != "":
		conditions = rollups.Conditions(&q.Filter, relation.KeyIndex)
	case q.Under != "":
		conditions = append(rollups.Conditions(&q.Filter, relation.NoIndex), "api_key_id >= "+d.Quote(q.Under), "api_key_id < "+d.Quote(to))
	default:
		conditions = rollups.Conditions(&q.Filter, relation.NoIndex)
	}

	// One lookup for each bucket finds a team's rows, where a range would pass everybody's.
	match := strings.Join(append([]string{"span = column1 AND depth = column2 AND bucket = column3"}, conditions...), " AND ")

	for i, out := range p.outputs {
		sum, depths := relation.Sum{By: out.By, Slots: out.Slots}, p.depthsBySpan(out.By)
		switch {
		case p.roots != nil:
			sum.From = cellValues(c.cells, depths) + " " + p.probeRoots(table, match)
		case len(c.cells) == 1 && q.Step == "":
			sum.Where = append([]string{oneCell(c.cells[0], depths[c.cells[0].span])}, conditions...)
		default:
			sum.From = cellValues(c.cells, depths) + " " + d.Probe(string(table), match)
		}
		if q.Step != "" {
			sum.At = "column4"
		}
		p.add(rollups, sum, func(row *relation.Row) {
			out.Add(time.Unix(row.At, 0), &row.Names, &row.Sums)
			if i == 0 && table == rollup.Live {
				p.count(row)
			}
		})
	}
}

func oneCell(c cell, depths []int64) string {
	list := make([]string, len(depths))
	for i, depth := range depths {
		list[i] = strconv.FormatInt(depth, 10)
	}
	return fmt.Sprintf("span = %d AND depth IN (%s) AND bucket = %d", c.span, strings.Join(list, ", "), c.bucket)
}

// cellValues returns a table of span, depth, bucket and period. Both backends call these column1
// to column4.
func cellValues(cells []cell, depths map[rollup.Span][]int64) string {
	var rows []byte
	for _, c := range cells {
		for _, depth := range depths[c.span] {
			rows = fmt.Appendf(rows, ",(%d,%d,%d,%d)", c.span, depth, c.bucket, c.period)
		}
	}
	return "(VALUES " + string(rows[1:]) + ") AS cells"
}

// depthsBySpan is depths, with the rows that have only key ids wherever those will do.
func (p *plan) depthsBySpan(by []usagestore.Dimension) map[rollup.Span][]int64 {
	q := &p.query
	keysOnly := cmp.Or(q.Model, q.RequestedModel, q.EitherModel, q.Provider, string(q.Outcome)) == "" &&
		!slices.ContainsFunc(by, func(d usagestore.Dimension) bool { return d != usagestore.ByKey })
	bySpan := map[rollup.Span][]int64{}
	for span := rollup.Quarter; span <= rollup.Ever; span++ {
		for _, depth := range p.depths(by) {
			if keysOnly {
				depth = rollup.KeysOnly(depth, span)
			}
			bySpan[span] = append(bySpan[span], depth)
		}
	}
	return bySpan
}

// depths returns those of the rows that serve the query, when it groups by the given dimensions.
func (p *plan) depths(by []usagestore.Dimension) []int64 {
	q := &p.query
	switch {
	case p.roots != nil:
		return rollup.Depths(p.roots[0], 0)
	case q.APIKeyID != "":
		return []int64{rollup.OwnDepth(q.APIKeyID)}
	case !slices.Contains(by, usagestore.ByKey):
		return rollup.Depths(q.Under, 0)
	case q.Depth == 0:
		return rollup.Depths(q.Under, math.MaxInt)
	default:
		return rollup.Depths(q.Under, q.Depth)
	}
}
