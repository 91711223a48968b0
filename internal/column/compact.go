package column

import "reflect"

// parseCompact is the fast path of [Table.ParseJSON], for lines as Go and Perl write nearly all
// of them: a flat object without white space or escapes. It returns the columns that it has
// set. At anything else, an error too, it gives up.
func (t *Table[E]) parseCompact(line []byte, e *E) (present Nulls, ok bool) {
	event := reflect.ValueOf(e).Elem()
	for i, separator := -1, byte('{'); len(line) > 0 && line[0] == separator; separator = ',' {
		var known bool
		if i, known, line = t.cutKey(line[1:], i+1); line == nil {
			return 0, false
		}
		length := scalarLength(line)
		if length == 0 {
			return 0, false
		}
		text := line[:length]
		line = line[length:]
		c := &t.Columns[i]
		if !known || c.isNull(text) {
			continue
		}
		if text[0] == '"' {
			text = text[1 : length-1]
		}
		if !c.set(event.Field(c.field), text) {
			return 0, false
		}
		present |= 1 << c.field
	}
	return present, present != 0 && (string(line) == "}" || string(line) == "}\n")
}

// cutKey reads `"name":`, and returns what follows, or nil.
func (t *Table[E]) cutKey(text []byte, likely int) (position int, known bool, rest []byte) {
	if likely < len(t.Columns) {
		if key := t.Columns[likely].jsonKey[1:]; len(text) > len(key) && string(text[:len(key)]) == key {
			return likely, true, text[len(key):]
		}
	}
	length := stringLength(text)
	if length == 0 || length == len(text) || text[length] != ':' {
		return 0, false, nil
	}
	position, known = t.positions[string(text[1:length-1])]
	return position, known, text[length+1:]
}

// scalarLength returns the length of the number, literal or string without escapes at the start
// of text, or zero.
func scalarLength(text []byte) int {
	if length := max(stringLength(text), numberLength(text)); length > 0 {
		return length
	}
	for _, literal := range [...]string{"null", "true", "false"} {
		if len(text) >= len(literal) && string(text[:len(literal)]) == literal {
			return len(literal)
		}
	}
	return 0
}

func stringLength(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	for i, b := range text[1:] {
		switch {
		case b > '"' && b != '\\':
		case b == '"':
			return i + 2
		case b < ' ', b == '\\':
			return 0
		}
	}
	return 0
}

func numberLength(text []byte) int {
	i := 0
	skip := func(a, b byte) bool {
		found := i < len(text) && (text[i] == a || text[i] == b)
		if found {
			i++
		}
		return found
	}
	digits := func() bool {
		start := i
		for i < len(text) && text[i]-'0' <= 9 {
			i++
		}
		return i > start
	}

	skip('-', '-')
	if !skip('0', '0') && !digits() || skip('.', '.') && !digits() {
		return 0
	}
	if skip('e', 'E') {
		if skip('+', '-'); !digits() {
			return 0
		}
	}
	return i
}
