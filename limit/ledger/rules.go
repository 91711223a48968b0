package ledger

import (
	"context"
	"fmt"
	"strings"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/internal/usagedb"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// foldedName is [nameColumns] as a limiter knows them. SQLite keeps the case that it was given.
const foldedName = "key_id, model, lower(unit), lower(per)"

// Put implements [limit.Ledger].
func (l *Ledger) Put(ctx context.Context, rule protocol.Rule) error {
	return l.change(ctx, statement(`INSERT INTO usage_limits (%[1]s, max, zone) VALUES (%s, %g, %s)
		ON CONFLICT (%[1]s) DO UPDATE SET max = excluded.max, zone = excluded.zone`,
		nameColumns, l.name(rule.Name), rule.Max, l.db.Quote(rule.Zone)))
}

// Remove implements [limit.Ledger].
func (l *Ledger) Remove(ctx context.Context, name protocol.Name) (found bool, err error) {
	remove := statement("DELETE FROM usage_limits WHERE (%s) = (%s) RETURNING 1", nameColumns, l.name(name))
	remove.Dest, remove.Each = []any{new(int64)}, func() { found = true }
	err = l.change(ctx, remove)
	return found, err
}

func (l *Ledger) change(ctx context.Context, change usagedb.Statement) error {
	return l.inTurn(ctx, func() error {
		_, err := l.db.Run(ctx, usagedb.Work{Write: []usagedb.Statement{change}})
		return err
	})
}

// Rules implements [limit.Ledger].
func (l *Ledger) Rules(ctx context.Context, scope protocol.Scope) (rules []protocol.Rule, err error) {
	condition := "true"
	switch {
	case scope.Above:
		var roots []string
		for root := range keytree.Path(scope.KeyID) {
			roots = append(roots, l.db.Quote(root))
		}
		condition = "key_id IN (" + strings.Join(roots, ", ") + ")"
	case scope.KeyID != "":
		from, to := keytree.Below(scope.KeyID)
		condition = fmt.Sprintf("key_id = %s OR key_id >= %s AND key_id < %s", l.db.Quote(scope.KeyID), l.db.Quote(from), l.db.Quote(to))
	}
	err = l.inTurn(ctx, func() error {
		_, err := l.db.Run(ctx, usagedb.Work{Read: func() []usagedb.Statement {
			rules = nil
			return []usagedb.Statement{selectRules(condition, &rules)}
		}})
		return err
	})
	return rules, err
}

func selectRules(condition string, into *[]protocol.Rule) usagedb.Statement {
	var r protocol.Rule
	s := statement("SELECT %s, max, zone FROM usage_limits WHERE %s", foldedName, condition)
	s.Dest, s.Each = []any{&r.KeyID, &r.Model, &r.Unit, &r.Per, &r.Max, &r.Zone}, func() { *into = append(*into, r) }
	return s
}

// selectChanges fills a reply with the changes to the rules since a version.
func selectChanges(since int64, reply *protocol.Reply) []usagedb.Statement {
	reply.Version = 1 // until the first change
	version := usagedb.Statement{SQL: "SELECT version FROM usage_limit_version", Dest: []any{&reply.Version}, Each: func() {}}
	switch since {
	case protocol.NoRules:
		return nil
	case protocol.AllRules:
		reply.Complete = true
		return []usagedb.Statement{version, selectRules("true", &reply.Changed)}
	}

	var r protocol.Rule
	changes := statement(`SELECT %s, COALESCE(max, -1), COALESCE(zone, '')
		FROM usage_limit_changes LEFT JOIN usage_limits USING (%s) WHERE version BETWEEN %d AND %d`, foldedName, nameColumns, since+1, protocol.NoRules)
	changes.Dest, changes.Each = []any{&r.KeyID, &r.Model, &r.Unit, &r.Per, &r.Max, &r.Zone}, func() {
		if r.Max < 0 {
			reply.Removed = append(reply.Removed, r.Name)
		} else {
			reply.Changed = append(reply.Changed, r)
		}
	}
	return []usagedb.Statement{version, changes}
}
