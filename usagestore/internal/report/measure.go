package report

import (
	"math"
	"reflect"
	"slices"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Measure is a field of [usagestore.Totals] that adds a column up.
type Measure struct {
	Column string
	// Fraction means that the column is a float. Floats add up differently in each order, so a
	// value is split into two whole numbers, its thousandths and the rest in units of 10^-12.
	// One alone would overflow at nine million dollars.
	Fraction bool
	// Slot is its index in [Sums]. A fraction has the next one too.
	Slot int

	field    int // in Totals
	position int // in record.AllColumns
}

// Measures come from the tags of [usagestore.Totals], which is thus the only list of them.
var Measures = func() (measures []Measure) {
	slot := firstMeasure
	for field := range reflect.TypeFor[usagestore.Totals]().Fields() {
		name, summed := field.Tag.Lookup("sum")
		if !summed {
			continue
		}
		m := Measure{Column: name, Fraction: field.Type.Kind() == reflect.Float64, Slot: slot, field: field.Index[0]}
		m.position, _ = record.AllColumns.Position(name)
		measures = append(measures, m)
		slot++
		if m.Fraction {
			slot++
		}
	}
	return measures
}()

// The slots of [Sums].
const (
	Requests = iota
	Failures
	firstMeasure
	Slots = firstMeasure + 12
)

// SlotsOf returns Requests, and the slots of the measures of some columns.
func SlotsOf(columns ...string) []int {
	return slotsWhere(func(m Measure) bool { return slices.Contains(columns, m.Column) })
}

func slotsWhere(wanted func(Measure) bool) []int {
	slots := []int{Requests}
	for _, m := range Measures {
		if wanted(m) {
			slots = append(slots, m.Slot)
			if m.Fraction {
				slots = append(slots, m.Slot+1)
			}
		}
	}
	return slots
}

// Sums is the totals of some events in whole numbers.
type Sums [Slots]int64

// SumsOf returns the sums over one record.
func SumsOf(r *record.Record) (s Sums) {
	s[Requests] = 1
	if !r.Event.OK {
		s[Failures] = 1
	}
	row := r.Row(record.AllColumns)
	for _, m := range Measures {
		switch value, ok := row.Value(m.position); {
		case !ok:
		case m.Fraction:
			s[m.Slot], s[m.Slot+1] = split(value.Float())
		default:
			s[m.Slot] = value.Int()
		}
	}
	return s
}

func split(value float64) (thousandths, rest int64) {
	if !(math.Abs(value) <= column.MaxMagnitude) {
		return 0, 0
	}
	scaled := float64(value * 1e3) // the conversion forbids a fused multiply-add
	whole := math.Trunc(scaled)
	return int64(whole), int64(math.Round((scaled - whole) * 1e9))
}

// join is the float nearest to a split value.
func join(thousandths, rest int64) float64 {
	thousandths, rest = thousandths+rest/1e9, rest%1e9
	if math.Abs(float64(thousandths)) < 1<<53/1e9 {
		return float64(thousandths*1e9+rest) / 1e12
	}
	return (float64(thousandths) + float64(rest)/1e9) / 1e3
}

// Add adds part to s.
func (s *Sums) Add(part *Sums) {
	for i, n := range part {
		s[i] += n
	}
}

// Negate makes s the sums that take it back.
func (s *Sums) Negate() {
	for i := range s {
		s[i] = -s[i]
	}
}

// Totals returns s as users see it.
func (s *Sums) Totals() (t usagestore.Totals) {
	s.setTotals(&t)
	return t
}

func (s *Sums) setTotals(t *usagestore.Totals) {
	t.Requests = s[Requests]
	fields := reflect.ValueOf(t).Elem()
	for _, m := range Measures {
		if m.Fraction {
			fields.Field(m.field).SetFloat(join(s[m.Slot], s[m.Slot+1]))
		} else {
			fields.Field(m.field).SetInt(s[m.Slot])
		}
	}
}
