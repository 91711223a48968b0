package column

import "strings"

// PostgresTypes are the types of the columns in PostgreSQL, by kind.
var PostgresTypes = [...]string{
	Time: "timestamptz", Text: "text", Bool: "boolean", Int32: "integer", Int64: "bigint", Float: "double precision",
}

// Text goes into escape strings, which mean the same whatever the server's settings.
// An element of an array is escaped for the array first.
var (
	scalarEscaper  = strings.NewReplacer(`\`, `\\`, `'`, `''`)
	elementEscaper = strings.NewReplacer(`\`, `\\\\`, `'`, `''`, `"`, `\\"`)
)

// AppendSelect writes a PostgreSQL query that gives the rows, which must be clean.
// A column is one array or, if all rows agree, one constant. The server reads that
// nearly as fast as COPY, and twice as fast as VALUES. The constants have no type, so
// the query must stand directly under an INSERT.
func AppendSelect(dst []byte, rows []Row) []byte {
	dst = append(dst, "SELECT "...)
	for i, c := range rows[0].columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		// At least one array must say how many rows there are.
		if len(rows) == 1 || i > 0 && agree(rows, i) {
			dst = appendScalar(dst, &rows[0], i)
		} else {
			dst = append(appendArray(append(dst, "unnest("...), rows, i), "::"...)
			dst = append(append(dst, PostgresTypes[c.Kind]...), "[])"...)
		}
	}
	return dst
}

func agree(rows []Row, position int) bool {
	first, present := rows[0].Value(position)
	for i := range rows {
		value, ok := rows[i].Value(position)
		if ok != present || ok && !value.Equal(first) {
			return false
		}
	}
	return true
}

func appendScalar(dst []byte, row *Row, position int) []byte {
	value, ok := row.Value(position)
	switch kind := row.columns[position].Kind; {
	case !ok:
		return append(dst, "NULL"...)
	case kind == Text:
		dst = appendEscaped(append(dst, "E'"...), value.String(), scalarEscaper)
	default:
		dst = appendPlain(append(dst, '\''), kind, value)
	}
	return append(dst, '\'')
}

func appendArray(dst []byte, rows []Row, position int) []byte {
	dst = append(dst, "E'{"...)
	for i := range rows {
		value, ok := rows[i].Value(position)
		switch kind := rows[i].columns[position].Kind; {
		case !ok:
			dst = append(dst, "NULL"...)
		case kind == Text:
			dst = appendElement(dst, value.String())
		default:
			dst = appendPlain(dst, kind, value)
		}
		dst = append(dst, ',')
	}
	return append(dst[:len(dst)-1], "}'"...)
}

// QuotePostgres returns a literal for a clean text.
func QuotePostgres(text string) string { return "E'" + scalarEscaper.Replace(text) + "'" }

// AppendTextArray writes clean texts, at least one, as a PostgreSQL array without a type.
func AppendTextArray(dst []byte, texts []string) []byte {
	dst = append(dst, "E'{"...)
	for _, text := range texts {
		dst = append(appendElement(dst, text), ',')
	}
	return append(dst[:len(dst)-1], "}'"...)
}

func appendElement(dst []byte, text string) []byte {
	return append(appendEscaped(append(dst, '"'), text, elementEscaper), '"')
}

func appendEscaped(dst []byte, text string, escaper *strings.Replacer) []byte {
	if !plainASCII(text) {
		text = escaper.Replace(text)
	}
	return append(dst, text...)
}
