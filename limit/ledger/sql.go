package ledger

import (
	"fmt"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/usagedb"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// The same SQL serves both backends. Values are written into it as literals, since PostgreSQL takes
// several statements in one message only without parameters.

const (
	// nameColumns identify a limit in every table.
	nameColumns = "key_id, model, unit, per"
	// nameValues are the same in a list that [values] has made.
	nameValues = "column1, column2, column3, column4"
)

func statement(format string, args ...any) usagedb.Statement {
	return usagedb.Statement{SQL: fmt.Sprintf(format, args...)}
}

// name returns the literals for [nameColumns].
func (l *Ledger) name(n protocol.Name) string {
	return l.db.Quote(n.KeyID) + ", " + l.db.Quote(n.Model) + ", " + l.db.Quote(n.Unit) + ", " + l.db.Quote(n.Per)
}

// values returns a table of rows, whose columns are column1 and so on.
func values(rows []string) string { return "(VALUES (" + strings.Join(rows, "), (") + ")) AS given" }

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
