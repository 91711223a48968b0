// Package query reads usage from a database: sums from the rollups where they serve and from
// the events elsewhere, and the events themselves.
package query

import (
	"fmt"
	"slices"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
)

// output is a summary that a plan fills.
type output struct {
	*report.Summary
	By []usagestore.Dimension
	// Slots are those of [report.Sums] that it needs, or nil for all. Requests must be among them.
	Slots []int
}

// plan is the statements that answer a query in one state of the rollups. They are the sum of
//
//   - the buckets of the rollups that fit into the query's range, and the changes to those;
//   - the events in the gaps between the buckets, and those that the rollups do not cover;
//   - the buckets of what has been pruned.
//
// A plan gathers its results, and so is run once.
type plan struct {
	dialect *database.Dialect
	state   *rollup.State
	events  relation.Relation
	query   usagestore.Query
	outputs []output // the first needs every slot that another does
	// roots, unless nil, are key ids of one depth. The outputs are then right only for those.
	roots []string
	// billedOnly leaves out the rows without tokens or a cost, so that counts of requests are wrong.
	billedOnly bool

	shape    relation.Shape
	parts    []part
	firstTag int // a row's tag is this and the index of its part

	// events that are in the table, for a report to list the newest
	unpruned, lastID int64
	// undated means that the answer is wrong, because a change has a time that does not sort.
	undated bool
}

type part struct {
	statement string
	take      func(*relation.Row)
}

// build writes the parts. The query must be clean, and its By have the dimensions of all outputs.
func (p *plan) build(mayUseRollups bool) error {
	f := &p.query.Filter
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return nil
	}
	if err := p.addPruned(); err != nil {
		return err
	}
	if mayUseRollups && p.rollupsServe() {
		p.addRollups()
	} else {
		p.addEvents(f, scanIndex(f), "")
	}
	return nil
}

// needsEvents reports whether the query asks for something that no sums keep.
func (p *plan) needsEvents() bool {
	return p.query.EndUser != "" || p.query.RequestID != "" || slices.Contains(p.query.By, usagestore.ByEndUser)
}

func (p *plan) rollupsServe() bool {
	s, q := p.state, &p.query
	switch {
	case !s.Usable() || p.needsEvents():
		return false
	case !s.CoversAllIDs() && s.LastID < s.NewestID/2-shortTail: // the build has not got far
		return false
	case allAtOnce(q):
		return s.CoversAllTimes()
	default:
		return !slices.Contains(s.Months[rollup.Live], relation.Undated)
	}
}

// shortTail is a number of events that are quickly read, whatever index a filter could use.
const shortTail = 20_000

func (p *plan) addRollups() {
	s, q := p.state, &p.query
	within := quartersIn(&q.Filter)
	within.from = max(within.from, s.Since)
	depths := p.depths(q.By)
	c := newCover(q, within, s.Months[rollup.Live], rollup.Live.Spans(depths[0]))
	p.addBuckets(rollup.Live, c)

	var coveredIDs, newerIDs string
	if !s.CoversAllIDs() {
		index := relation.NoIndex
		if s.NewestID-s.LastID > shortTail {
			index = scanIndex(&q.Filter)
		}
		coveredIDs, newerIDs = fmt.Sprintf("%sid <= %d", p.dialect.Unindexed, s.LastID), fmt.Sprint("id > ", s.LastID)
		if index != relation.NoIndex {
			newerIDs = p.dialect.Unindexed + newerIDs
		}
		p.addEvents(&q.Filter, index, newerIDs)
	}
	p.addChanges(c, coveredIDs)
	if !allAtOnce(q) {
		for _, gap := range c.gaps(q.Filter) {
			p.addEvents(&gap, relation.TimeIndex, coveredIDs)
		}
	}
}

// addPruned counts a pruned event as if it were dated at the start of its quarter hour.
func (p *plan) addPruned() error {
	s, q := p.state, &p.query
	if !q.Since.Before(s.PrunedBefore) {
		return nil
	}
	horizon := s.PrunedBefore.Format(time.DateOnly)
	switch {
	case p.needsEvents():
		return fmt.Errorf("%w before %s, and their sums have no end users or request ids: begin the range there", usagestore.ErrPruned, horizon)
	case !s.Setup.Has(database.ReadsPruned):
		return fmt.Errorf("%w before %s, and this role may not read their sums: grant it SELECT on usage_pruned, and no row policy", usagestore.ErrPruned, horizon)
	}
	within := quartersBeginningIn(&q.Filter)
	within.to = min(within.to, s.PrunedBefore.Unix())
	p.addBuckets(rollup.Pruned, newCover(q, within, s.Months[rollup.Pruned], rollup.Pruned.Spans(0)))
	return nil
}

func (p *plan) addChanges(c *cover, ids string) {
	changes, whole := relation.Changes(p.dialect), allAtOnce(&p.query)
	sum := relation.Sum{By: p.query.By, Where: append(changes.Conditions(&p.query.Filter, relation.NoIndex), ids, p.nearRoots())}
	if !whole {
		sum.At = changes.Quarter()
	}
	p.add(changes, sum, func(row *relation.Row) {
		p.undated = p.undated || row.At == relation.Undated
		i, _ := slices.BinarySearchFunc(c.covered, row.At, func(in interval, at int64) int { return int(max(min(in.to-1-at, 1), -1)) })
		if whole || i < len(c.covered) && c.covered[i].from <= row.At {
			p.take(row)
		}
	})
}

func (p *plan) addEvents(f *usagestore.Filter, index relation.Index, ids string) {
	sum := relation.Sum{By: p.query.By, Where: append(p.events.Filter(f, index), ids, p.nearRoots())}
	sum.Slots = p.outputs[0].Slots
	if p.query.Step != "" {
		sum.At = fmt.Sprintf("COALESCE(%s, %d)", p.dialect.Quarter, time.Time{}.Unix())
	}
	p.add(p.events, sum, p.take)
}

// scanIndex returns the index that is likely to narrow a filter most.
func scanIndex(f *usagestore.Filter) relation.Index {
	switch {
	case f.RequestID != "":
		return relation.RequestIndex
	case f.APIKeyID != "":
		return relation.KeyIndex
	case !f.Since.IsZero() || !f.Until.IsZero():
		return relation.TimeIndex
	case f.Model != "":
		return relation.ModelIndex
	default:
		return relation.NoIndex
	}
}

func (p *plan) add(from relation.Relation, sum relation.Sum, take func(*relation.Row)) {
	sum.Shape, sum.Tag = p.shape, int64(p.firstTag+len(p.parts))
	if p.billedOnly {
		sum.Where = append(sum.Where, from.Billed())
	}
	p.parts = append(p.parts, part{from.Select(sum), take})
}

// take gives every output a row of events that are in the table.
func (p *plan) take(row *relation.Row) {
	for _, out := range p.outputs {
		out.Add(time.Unix(row.At, 0), &row.Names, &row.Sums)
	}
	p.count(row)
}

func (p *plan) count(row *relation.Row) {
	p.unpruned, p.lastID = p.unpruned+row.Sums[report.Requests], max(p.lastID, row.LastID)
}
