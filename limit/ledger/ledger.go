// Package ledger keeps limits and their leases in the usage database, on PostgreSQL or SQLite.
//
//	limits, err := limit.New(limit.Config{Ledger: ledger.New(usage)})
//
// What a limit on money or tokens has used is the sum of the period's usage events, whoever wrote
// them. The tables come with the store's migration, or from the scripts in package sql. On
// PostgreSQL the ledger has connections of its own, and keeps no state in a session, so it works
// through PgBouncer in transaction mode. On SQLite it serves the processes of one machine.
package ledger

import (
	"context"
	"fmt"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/internal/usagedb"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/internal/protocol"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// Ledger is a [limit.Ledger]. Its methods are for a [limit.Limiter] alone.
type Ledger struct {
	db usagedb.DB
	// now is SQL for the database's clock, in seconds since 1970.
	now string
	// turns keeps operators' calls from taking the connections that leases need.
	turns chan struct{}
}

var _ limit.Ledger = (*Ledger)(nil)

// New returns the ledger in the database of a store, which must be the one that the meter writes to.
// It does no I/O, and needs no closing: close its limiters, and then the store.
func New(usage *dbi.Store) *Ledger {
	const concurrentCalls = 3
	l := &Ledger{db: usage.LedgerDB(), now: "unixepoch()", turns: make(chan struct{}, concurrentCalls)}
	if l.db.PostgreSQL() {
		l.now = "CAST(date_part('epoch', now()) AS bigint)"
	}
	return l
}

// Barrier implements [limit.Ledger].
func (l *Ledger) Barrier() func() bool { return l.db.Barrier() }

// Flush implements [limit.Ledger].
func (l *Ledger) Flush(ctx context.Context) { l.db.Flush(ctx) }

// Sweep implements [limit.Ledger].
func (l *Ledger) Sweep(ctx context.Context) error {
	const hasLeases = "holder IN (SELECT holder FROM usage_limit_leases)"
	forgotten := fmt.Sprint(l.now, " - ", seconds(protocol.Retention))
	_, err := l.db.Run(ctx, usagedb.Work{Write: []usagedb.Statement{
		statement(`UPDATE usage_limit_holders SET checked_at = %[1]s,
				overdue = overdue + CASE WHEN %[1]s - checked_at < %[2]d THEN %[1]s - checked_at ELSE %[2]d END
			WHERE checked_at < %[1]s AND %[3]s`, l.now, seconds(protocol.SweepCredit), hasLeases),
		statement("DELETE FROM usage_limit_holders WHERE overdue >= %d OR expires_at < %s AND NOT %s", seconds(protocol.Grace), forgotten, hasLeases),
		statement("DELETE FROM usage_limit_leases WHERE holder NOT IN (SELECT holder FROM usage_limit_holders)"),
		statement("DELETE FROM usage_limit_counts WHERE period_end < %s", forgotten),
		statement("DELETE FROM usage_limit_alerts WHERE period_end < %s", forgotten),
	}})
	return err
}

// Announce implements [limit.Ledger].
func (l *Ledger) Announce(ctx context.Context, token string, alert protocol.Alert) (first bool, err error) {
	insert := statement(`INSERT INTO usage_limit_alerts AS a (%[1]s, period_end, max, threshold, token) VALUES (%s, %d, %g, %g, %s)
		ON CONFLICT (%[1]s, period_end, max, threshold) DO UPDATE SET token = a.token RETURNING token`,
		nameColumns, l.name(alert.Name), alert.End, alert.Max, alert.Threshold, l.db.Quote(token))
	var recorded string
	insert.Dest, insert.Each = []any{&recorded}, func() {}
	_, err = l.db.Run(ctx, usagedb.Work{Write: []usagedb.Statement{insert}})
	return recorded == token, err
}

// inTurn runs the work of an operator's call.
func (l *Ledger) inTurn(ctx context.Context, work func() error) error {
	return await.InTurn(ctx, l.turns, work)
}
