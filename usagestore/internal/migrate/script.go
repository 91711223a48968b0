package migrate

import (
	"regexp"
	"strings"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// script is a schema in the order of its application: the tables, with whatever
// precedes the first; then the columns that an older table lacks; then the rest.
type script struct {
	tables, rest []statement
}

// statement is one statement, and what it makes if that can be told.
type statement struct {
	text     string
	relation string          // the table or index that it creates, in lower case
	column   string          // the column that it adds to usage_events, in lower case
	index    *database.Index // if it creates one on usage_events
}

const identifier = `(?:"([^"]+)"|(\w+))`

var (
	// sqlToken matches what can hide a semicolon, but for the rest of a $tag$ string.
	sqlToken = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|\b[Ee]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|\$(?:[A-Za-z_]\w*)?\$|;`)

	createsRelation = regexp.MustCompile(`(?is)^CREATE\s+(UNIQUE\s+)?(TABLE|INDEX)\s+(?:IF\s+NOT\s+EXISTS\s+)?` + identifier + `([\s(].*)`)
	onUsageEvents   = regexp.MustCompile(`(?is)^\s+ON\s+"?usage_events"?([\s(].*)`)
	addsColumn      = regexp.MustCompile(`(?i)^ALTER\s+TABLE\s+usage_events\s+ADD\s+COLUMN\s+IF\s+NOT\s+EXISTS\s+(\w+)\s+\w+$`)
	createsTable    = regexp.MustCompile(`(?i)^CREATE\s+TABLE\s`)
	sqliteTrigger   = regexp.MustCompile(`(?is)^CREATE\s+(?:TEMP\w*\s+)?TRIGGER\s.*\sBEGIN\s`)
	triggerEnd      = regexp.MustCompile(`(?i);\s*END$`)
	transactional   = regexp.MustCompile(`(?i)^(?:BEGIN|START|COMMIT|END)\b`)
)

func parseScript(text string) script {
	var s script
	seenTable := false
	for _, text := range splitStatements(text) {
		switch {
		case text == "" || transactional.MatchString(text): // we bring our own
		case createsTable.MatchString(text):
			if !seenTable {
				s.tables, s.rest, seenTable = s.rest, nil, true
			}
			s.tables = append(s.tables, parseStatement(text))
		default:
			s.rest = append(s.rest, parseStatement(text))
		}
	}
	return s
}

func parseStatement(text string) statement {
	s := statement{text: text}
	if match := addsColumn.FindStringSubmatch(text); match != nil {
		s.column = strings.ToLower(match[1])
	}
	match := createsRelation.FindStringSubmatch(text)
	if match == nil {
		return s
	}
	unique, kind, name, rest := match[1] != "", match[2], match[3]+strings.ToLower(match[4]), match[5]
	s.relation = strings.ToLower(name)
	if on := onUsageEvents.FindStringSubmatch(rest); on != nil && strings.EqualFold(kind, "INDEX") {
		s.index = &database.Index{Name: name, Unique: unique, Definition: strings.TrimSpace(on[1])}
	}
	return s
}

// splitStatements returns the statements of a script, without their comments.
func splitStatements(text string) (statements []string) {
	var current strings.Builder
	for rest := strings.TrimPrefix(text, "\ufeff") + "\n;"; ; {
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
