package relation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

// Row is what a statement gives: the sums of some events that agree in the rest.
type Row struct {
	// Tag is the statement's own.
	Tag int64
	// At is a time, in seconds since 1970.
	At    int64
	Names report.Names
	OK    int64 // 0 or 1
	// LastID is at least the highest id among the events.
	LastID int64
	Sums   report.Sums
}

// Shape is the columns of a statement. Those of one shape can be joined by UNION ALL.
type Shape struct {
	Names   []usagestore.Dimension
	Outcome bool
}

// Dest returns the fields of row that the columns are scanned into.
func (s Shape) Dest(row *Row) []any {
	dest := []any{&row.Tag, &row.At, &row.LastID}
	for _, d := range s.Names {
		dest = append(dest, row.Names.Field(d))
	}
	if s.Outcome {
		dest = append(dest, &row.OK)
	}
	for i := range row.Sums {
		dest = append(dest, &row.Sums[i])
	}
	return dest
}

// Constant returns the columns of a row that has nothing but a tag.
func (s Shape) Constant(tag int64) string {
	outcome := 0
	if s.Outcome {
		outcome = 1
	}
	return strconv.FormatInt(tag, 10) + ", 0, 0" + strings.Repeat(", ''", len(s.Names)) + strings.Repeat(", 0", outcome+report.Slots)
}

// Sum describes a statement that adds rows up.
type Sum struct {
	Shape
	Tag int64
	// At is an expression to group by, or empty.
	At string
	// By is those of the shape's names to group by. The others are empty.
	By []usagestore.Dimension
	// Slots are the sums that are needed, or nil for all. The others are zero.
	Slots []int
	// From replaces the table, unless it is empty.
	From  string
	Where []string
}

// Select returns the statement.
func (r Relation) Select(s Sum) string {
	columns := []string{strconv.FormatInt(s.Tag, 10), "CAST(" + cmp.Or(s.At, "0") + " AS BIGINT)", "COALESCE(max(" + r.ID() + "), 0)"}
	var groups []string
	if s.At != "" {
		groups = append(groups, "2")
	}
	for _, d := range s.Names {
		if !slices.Contains(s.By, d) {
			columns = append(columns, "''")
			continue
		}
		columns = append(columns, r.name(d))
		if r.summed && d == usagestore.ByKey {
			groups = append([]string{"depth", "api_key_id"}, groups...) // a single bucket is in this order
		} else {
			groups = append(groups, r.dialect.Unindexed+r.column(d)) // a scan and a sort beat a walk along an index
		}
	}
	if s.Outcome {
		columns, groups = append(columns, r.outcome()), append(groups, r.outcome())
	}
	for slot, value := range r.values() {
		switch {
		case s.Slots != nil && !slices.Contains(s.Slots, slot):
			columns = append(columns, "0")
		case value == "1":
			columns = append(columns, "count(*)")
		default:
			columns = append(columns, whole("sum("+value+")"))
		}
	}

	statement := "SELECT " + strings.Join(columns, ", ") + " FROM " + cmp.Or(s.From, r.Table) + Where(s.Where...)
	if len(groups) > 0 {
		statement += " GROUP BY " + strings.Join(groups, ", ")
	}
	return statement
}

// Columns returns those of a statement that gives each event by itself, with its quarter hour.
func (r Relation) Columns(s Shape) string {
	columns := []string{"0", r.Quarter(), r.ID()}
	for _, d := range s.Names {
		columns = append(columns, r.name(d))
	}
	if s.Outcome {
		columns = append(columns, r.outcome())
	}
	for _, value := range r.values() {
		columns = append(columns, whole(value))
	}
	return strings.Join(columns, ", ")
}

func (r Relation) name(d usagestore.Dimension) string {
	if r.summed && d == usagestore.ByKey {
		return "COALESCE(NULLIF(max(long_key), ''), api_key_id)"
	}
	return fmt.Sprintf("COALESCE(CAST(%s AS TEXT), '')", r.column(d))
}

func whole(expression string) string { return "CAST(COALESCE(" + expression + ", 0) AS BIGINT)" }

// Where returns the clause that requires all terms, with a space in front. Empty ones are left out.
func Where(terms ...string) string {
	terms = slices.DeleteFunc(slices.Clone(terms), func(term string) bool { return term == "" })
	if len(terms) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(terms, " AND ")
}
