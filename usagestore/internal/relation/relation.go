// Package relation writes the SQL that adds usage up. It shows the events, the changes and the
// rollups in one form, as rows of names and sums, whatever columns each of them has.
package relation

import (
	"fmt"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

// Undated stands for the time of a row that has none that sorts properly. It lies before the year 1.
const Undated int64 = -1 << 40

// Relation is a table of usage.
type Relation struct {
	Table string
	// NoEndUser is for a usage_events that lacks that column.
	NoEndUser bool

	dialect *database.Dialect
	summed  bool   // its rows are sums, and not events
	sign    string // the factor of each row, if it has one
}

// Events returns usage_events.
func Events(d *database.Dialect) Relation { return Relation{Table: "usage_events", dialect: d} }

// Changes returns usage_changes, where the triggers note what the rollups lack.
func Changes(d *database.Dialect) Relation {
	return Relation{Table: d.ChangedEvents, dialect: d, sign: "sign * "}
}

// Rollups returns usage_rollups or usage_pruned.
func Rollups(d *database.Dialect, table string) Relation {
	return Relation{Table: table, dialect: d, summed: true}
}

// SumColumns are the columns of the rollups that hold [report.Sums].
var SumColumns = func() (names [report.Slots]string) {
	names[report.Requests], names[report.Failures] = "requests", "failures"
	for _, m := range report.Measures {
		names[m.Slot] = m.Column
		if m.Fraction {
			names[m.Slot], names[m.Slot+1] = m.Column+"_milli", m.Column+"_pico"
		}
	}
	return names
}()

// values returns the expressions for the sums of one row. Any of them may be NULL.
func (r Relation) values() (values [report.Slots]string) {
	if r.summed {
		return SumColumns
	}
	values[report.Requests], values[report.Failures] = "1", "CASE WHEN ok THEN 0 ELSE 1 END"
	for _, m := range report.Measures {
		if !m.Fraction {
			values[m.Slot] = "CAST(" + m.Column + " AS BIGINT)"
			continue
		}
		// Whether the cast rounds or truncates, the rest makes up for it.
		scaled := "CAST(" + m.Column + " AS DOUBLE PRECISION) * 1e3"
		whole := "CAST(" + scaled + " AS BIGINT)"
		ifInRange := func(value string) string {
			return fmt.Sprintf("CASE WHEN %s BETWEEN -%g AND %[2]g THEN %s END", m.Column, column.MaxMagnitude, value)
		}
		values[m.Slot], values[m.Slot+1] = ifInRange(whole), ifInRange(r.dialect.Round("("+scaled+" - "+whole+") * 1e9"))
	}
	for i := range values {
		values[i] = r.sign + values[i]
	}
	return values
}

// Quarter returns the expression for the quarter hour under which the rollups have a row of
// the events or the changes.
func (r Relation) Quarter() string {
	return fmt.Sprintf("COALESCE(CASE WHEN %s THEN %s END, %d)", r.dialect.Dated, r.dialect.Quarter, Undated)
}

// ID returns the column with the id of a row's event, or the highest of its events.
func (r Relation) ID() string {
	if r.summed {
		return "last_id"
	}
	return "id"
}

func (r Relation) outcome() string {
	if r.summed {
		return "ok"
	}
	return "CASE WHEN ok THEN 1 ELSE 0 END"
}

// column returns that of a dimension.
func (r Relation) column(d usagestore.Dimension) string {
	switch {
	case d == usagestore.ByKey:
		return "api_key_id"
	case d == usagestore.ByEndUser && r.NoEndUser:
		return "CAST(NULL AS TEXT)"
	default:
		return string(d)
	}
}
