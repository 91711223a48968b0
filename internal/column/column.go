// Package column derives the columns of the usage table from the tags of the
// event struct, which makes that struct the only list of them. Cleaning, the
// spool's JSON, inserts and migrations all walk this list.
package column

import (
	"reflect"
	"slices"
	"strings"
	"time"
)

// Kind is the type of a column.
type Kind int

// The kinds. Int32 and Int64 differ only in what they can hold.
const (
	Time Kind = iota
	Text
	Bool
	Int32
	Int64
	Float
)

// Column describes one column. A field's tag gives its name and its options:
// notnull, int32, and long for a text with the larger limit.
type Column struct {
	Name    string
	Kind    Kind
	NotNull bool

	maxBytes int
	pointer  bool   // nil stands for NULL
	jsonKey  string // `,"name":`
}

// Nulls is a set of columns, by position, that are NULL although their fields
// cannot say so. Only events that were read from a spool have any.
type Nulls uint64

// Table is the columns of the event struct E, in the order of its fields.
type Table[E any] struct {
	Columns []Column

	positions map[string]int
}

// Of returns the table of E.
func Of[E any]() *Table[E] {
	t := &Table[E]{positions: map[string]int{}}
	for field := range reflect.TypeFor[E]().Fields() {
		tag := strings.Split(field.Tag.Get("column"), ",")
		c := Column{
			Name:     tag[0],
			NotNull:  slices.Contains(tag, "notnull"),
			maxBytes: maxTextBytes,
			pointer:  field.Type.Kind() == reflect.Pointer,
			jsonKey:  `,"` + tag[0] + `":`,
		}
		typ := field.Type
		if c.pointer {
			typ = typ.Elem()
		}
		c.Kind = kinds[typ.Kind()]
		if slices.Contains(tag, "int32") {
			c.Kind = Int32
		}
		if slices.Contains(tag, "long") {
			c.maxBytes = maxLongTextBytes
		}
		t.positions[c.Name] = len(t.Columns)
		t.Columns = append(t.Columns, c)
	}
	return t
}

var kinds = map[reflect.Kind]Kind{
	reflect.Struct: Time, reflect.String: Text, reflect.Bool: Bool,
	reflect.Int: Int64, reflect.Int64: Int64, reflect.Float64: Float,
}

// Names returns the names of the columns, separated by commas.
func (t *Table[E]) Names() string {
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = c.Name
	}
	return strings.Join(names, ", ")
}

// Only returns the set that holds just the named column.
func (t *Table[E]) Only(name string) Nulls { return 1 << t.positions[name] }

// Row gives the values of one event.
type Row struct {
	columns []Column
	event   reflect.Value
	nulls   Nulls
}

// Row returns the values of e.
func (t *Table[E]) Row(e *E, nulls Nulls) Row {
	return Row{t.Columns, reflect.ValueOf(e).Elem(), nulls}
}

// Value returns the value of the column at a position, unless it is NULL.
func (r *Row) Value(position int) (value reflect.Value, ok bool) {
	value = r.event.Field(position)
	if r.columns[position].pointer {
		value = value.Elem()
	}
	return value, value.IsValid() && r.nulls&(1<<position) == 0
}

// TimeOf returns the value of a Time column.
func TimeOf(value reflect.Value) time.Time {
	t, _ := reflect.TypeAssert[time.Time](value)
	return t
}
