package dbi

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/sql"
)

// ShippedSchema returns the SQL that Prepare applies when there is no
// [Config.SchemaFile], or "" for an unknown backend.
func ShippedSchema(backend Backend) string {
	switch backend.canonical() {
	case SQLite:
		return sql.UsageSQLite
	case PostgreSQL:
		return sql.UsagePostgreSQL
	default:
		return ""
	}
}

// schema is a script in the order of its application: the tables, with whatever
// precedes the first; then the columns that an older table lacks; then the rest.
type schema struct {
	tables, rest []string
}

var (
	// sqlToken matches what can hide a semicolon, but for the rest of a $tag$ string.
	sqlToken = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|\b[Ee]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|\$(?:[A-Za-z_]\w*)?\$|;`)

	creates       = regexp.MustCompile(`(?i)^CREATE\s+(?:UNIQUE\s+)?(?:TABLE|INDEX)\s+(?:IF\s+NOT\s+EXISTS\s+)?(?:"([^"]+)"|(\w+))[\s(]`)
	createsTable  = regexp.MustCompile(`(?i)^CREATE\s+TABLE\s`)
	sqliteTrigger = regexp.MustCompile(`(?is)^CREATE\s+(?:TEMP\w*\s+)?TRIGGER\s.*\sBEGIN\s`)
	triggerEnd    = regexp.MustCompile(`(?i);\s*END$`)
	transactional = regexp.MustCompile(`(?i)^(?:BEGIN|START|COMMIT|END)\b`)
)

func parseSchema(script string) schema {
	var s schema
	seenTable := false
	for _, statement := range splitStatements(script) {
		switch {
		case statement == "" || transactional.MatchString(statement): // we bring our own
		case createsTable.MatchString(statement):
			if !seenTable {
				s.tables, s.rest, seenTable = s.rest, nil, true
			}
			s.tables = append(s.tables, statement)
		default:
			s.rest = append(s.rest, statement)
		}
	}
	return s
}

// splitStatements returns the statements of a script, without their comments.
func splitStatements(script string) (statements []string) {
	var current strings.Builder
	for rest := strings.TrimPrefix(script, "\ufeff") + "\n;"; ; {
		at := sqlToken.FindStringIndex(rest)
		if at == nil { // anything left is unterminated, and for the server to report
			return append(statements, strings.TrimSpace(current.String()+rest))
		}
		token := rest[at[0]:at[1]]
		current.WriteString(rest[:at[0]])
		rest = rest[at[1]:]

		switch token[0] {
		case '-', '/':
			token = " "
		case '$':
			if body, after, closed := strings.Cut(rest, token); closed {
				token, rest = token+body+token, after
			}
		case ';':
			statement := strings.TrimSpace(current.String())
			if !sqliteTrigger.MatchString(statement) || triggerEnd.MatchString(statement) {
				statements, token = append(statements, statement), ""
				current.Reset()
			}
		}
		current.WriteString(token)
	}
}

// apply passes to exec each statement that has something left to do. Even with IF
// NOT EXISTS, the others would lock the table and demand its ownership.
func (s schema) apply(ctx context.Context, tx session, d *dialect, exec func(context.Context, string) error) error {
	relations, err := listNames(ctx, tx, d.listRelations)
	if err != nil {
		return err
	}
	run := func(statements []string) error {
		for _, statement := range statements {
			if name := creates.FindStringSubmatch(statement); name != nil && relations[strings.ToLower(name[1]+name[2])] {
				continue
			}
			if err := exec(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	}

	if err := run(s.tables); err != nil {
		return err
	}
	columns, err := listNames(ctx, tx, d.listColumns)
	if err != nil {
		return err
	}
	return run(append(missingColumns(columns, d), s.rest...))
}

func missingColumns(present map[string]bool, d *dialect) (statements []string) {
	if len(present) == 0 {
		return nil // the script makes no such table, or not with CREATE TABLE
	}
	for _, c := range table.Columns {
		if present[c.Name] {
			continue
		}
		definition := d.columnTypes[c.Kind]
		if c.NotNull && c.Kind != column.Time {
			definition += " NOT NULL DEFAULT '0'"
		}
		statements = append(statements, fmt.Sprintf("ALTER TABLE usage_events ADD COLUMN %s %s", c.Name, definition))
	}
	return statements
}

func listNames(ctx context.Context, tx session, query string) (map[string]bool, error) {
	names := map[string]bool{}
	var name string
	return names, tx.query(ctx, query, nil, []any{&name}, func() { names[strings.ToLower(name)] = true })
}
