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
// notnull, int32, optional, and long for a text with the larger limit.
type Column struct {
	Name    string
	Kind    Kind
	NotNull bool
	// Optional means that a table may lack the column and still take events. Its
	// zero value is NULL.
	Optional bool
	// Pointer means that the field is one, and that nil stands for NULL.
	Pointer bool

	field    int // its index in the struct
	maxBytes int
	jsonKey  string // `,"name":`
}

// Nulls is a set of fields that are NULL although their types cannot say so. Only
// events that were read from a spool have any.
type Nulls uint64

// Table is columns of the event struct E, in the order of its fields.
type Table[E any] struct {
	Columns []Column

	names     string
	positions map[string]int
	notNull   Nulls
}

// Of returns the table with a column for every field of E.
func Of[E any]() *Table[E] {
	var columns []Column
	for field := range reflect.TypeFor[E]().Fields() {
		columns = append(columns, describe(field))
	}
	return newTable[E](columns)
}

func describe(field reflect.StructField) Column {
	tag := strings.Split(field.Tag.Get("column"), ",")
	c := Column{
		Name:     tag[0],
		NotNull:  slices.Contains(tag, "notnull"),
		Optional: slices.Contains(tag, "optional"),
		field:    field.Index[0],
		maxBytes: maxTextBytes,
		Pointer:  field.Type.Kind() == reflect.Pointer,
		jsonKey:  `,"` + tag[0] + `":`,
	}
	typ := field.Type
	if c.Pointer {
		typ = typ.Elem()
	}
	c.Kind = kinds[typ.Kind()]
	if slices.Contains(tag, "int32") {
		c.Kind = Int32
	}
	if slices.Contains(tag, "long") {
		c.maxBytes = maxLongTextBytes
	}
	return c
}

var kinds = map[reflect.Kind]Kind{
	reflect.Struct: Time, reflect.String: Text, reflect.Bool: Bool,
	reflect.Int: Int64, reflect.Int64: Int64, reflect.Float64: Float,
}

func newTable[E any](columns []Column) *Table[E] {
	t := &Table[E]{Columns: columns, positions: make(map[string]int, len(columns))}
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i], t.positions[c.Name] = c.Name, i
		if c.NotNull {
			t.notNull |= 1 << c.field
		}
	}
	t.names = strings.Join(names, ", ")
	return t
}

// Without returns the table less the columns for which omit is true.
func (t *Table[E]) Without(omit func(Column) bool) *Table[E] {
	return newTable[E](slices.DeleteFunc(slices.Clone(t.Columns), omit))
}

// Names returns the names of the columns, separated by commas.
func (t *Table[E]) Names() string { return t.names }

// Position returns the index in Columns of the column with that name.
func (t *Table[E]) Position(name string) (int, bool) {
	i, ok := t.positions[name]
	return i, ok
}

// Only returns the set that holds just the named column.
func (t *Table[E]) Only(name string) Nulls { return 1 << t.Columns[t.positions[name]].field }

// Address returns a pointer to the field of e for the column at a position.
func (t *Table[E]) Address(e *E, position int) any {
	return reflect.ValueOf(e).Elem().Field(t.Columns[position].field).Addr().Interface()
}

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
	c := &r.columns[position]
	value = r.event.Field(c.field)
	switch {
	case c.Pointer:
		value = value.Elem()
	case c.Optional && value.IsZero():
		return value, false
	}
	return value, value.IsValid() && r.nulls&(1<<c.field) == 0
}

// TimeOf returns the value of a Time column.
func TimeOf(value reflect.Value) time.Time {
	t, _ := reflect.TypeAssert[time.Time](value)
	return t
}
