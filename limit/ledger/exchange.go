package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/internal/usagedb"
	"github.com/tollgate/tollgate/limit/internal/protocol"
	"github.com/tollgate/tollgate/usagestore"
)

// Exchange implements [limit.Ledger].
func (l *Ledger) Exchange(ctx context.Context, batch *protocol.Batch) (reply *protocol.Reply, err error) {
	if batch.Holder != "" {
		return l.exchange(ctx, batch)
	}
	err = l.inTurn(ctx, func() (err error) {
		reply, err = l.exchange(ctx, batch)
		return err
	})
	return reply, err
}

func (l *Ledger) exchange(ctx context.Context, batch *protocol.Batch) (*protocol.Reply, error) {
	var reply protocol.Reply
	var previous int64
	sums, version := planSums(batch.Probes), batch.Version
	work := usagedb.Work{Read: func() []usagedb.Statement {
		reply = protocol.Reply{Views: make([]protocol.View, len(batch.Probes))}
		return append(selectChanges(version, &reply), l.selectViews(batch, reply.Views)...)
	}}
	if version != protocol.NoRules {
		work.Reconnecting = func() { version = protocol.AllRules } // the next server may have another history
	}
	for _, s := range sums {
		work.Spend = append(work.Spend, s.query)
	}
	if batch.Write != nil {
		work.Write = l.write(batch.Holder, batch.Write, &previous)
	}

	groups, err := l.db.Run(ctx, work)
	if _, answered := errors.AsType[usagedb.Rejection](err); answered {
		return nil, fmt.Errorf("%w: %w", protocol.ErrTurnedDown, err)
	}
	if err != nil {
		return nil, err
	}
	reply.Previous = previous
	for i, s := range sums {
		probe := batch.Probes[s.probe]
		reply.Views[s.probe].Add(probe, s.period, spent(probe.Name, groups[i]))
	}
	return &reply, nil
}

// write returns the statements of a write. The first locks the holder's row, so a write that the
// network has held back cannot overlap with its repeat.
func (l *Ledger) write(holder string, write *protocol.Write, previous *int64) []usagedb.Statement {
	holder = l.db.Quote(holder)
	renew := statement(`INSERT INTO usage_limit_holders (holder, seq, expires_at, checked_at, overdue) VALUES (%s, 0, %[2]s + %[3]d, %[2]s + %[3]d, 0)
		ON CONFLICT (holder) DO UPDATE SET expires_at = excluded.expires_at, checked_at = excluded.checked_at, overdue = 0
		RETURNING seq`, holder, l.now, seconds(protocol.Term))
	renew.Dest, renew.Each = []any{previous}, func() {}
	statements := []usagedb.Statement{renew}
	add := func(format string, args ...any) { statements = append(statements, statement(format, args...)) }
	isNew := fmt.Sprintf("(SELECT seq FROM usage_limit_holders WHERE holder = %s) < %d", holder, write.Seq)

	var claimed, returned, counted []string
	for _, claim := range write.Claims {
		if claim.Lease == (protocol.Lease{}) {
			returned = append(returned, l.name(claim.Name)+", "+holder)
		} else {
			claimed = append(claimed, fmt.Sprintf("%s, %s, %d, %d, %d", l.name(claim.Name), holder, claim.Amount, flag(claim.Oversize), claim.Wants))
		}
	}
	for _, charge := range write.Charges {
		if charge.Unit == protocol.Requests {
			counted = append(counted, fmt.Sprintf("%s, %d, %d, %d", l.name(charge.Name), charge.End, charge.Start, charge.Amount))
		}
	}

	if write.Replace {
		add("DELETE FROM usage_limit_leases WHERE holder = %s AND %s", holder, isNew)
	}
	if returned != nil {
		add("DELETE FROM usage_limit_leases WHERE (%s, holder) IN (SELECT * FROM %s) AND %s", nameColumns, values(returned), isNew)
	}
	if claimed != nil {
		add(`INSERT INTO usage_limit_leases (%[1]s, holder, amount, oversize, wants) SELECT * FROM %s WHERE %s
			ON CONFLICT (%[1]s, holder) DO UPDATE SET amount = excluded.amount, oversize = excluded.oversize, wants = excluded.wants`,
			nameColumns, values(claimed), isNew)
	}
	if counted != nil { // all holders lock these rows in the same order
		add(`INSERT INTO usage_limit_counts AS c (%[1]s, period_end, period_start, amount)
			SELECT %s, column5, column6, sum(column7) FROM %s WHERE %s GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6
			ON CONFLICT (%[1]s, period_end, period_start) DO UPDATE SET amount = c.amount + excluded.amount`,
			nameColumns, nameValues, values(counted), isNew)
	}
	add("UPDATE usage_limit_holders SET seq = %d WHERE holder = %s AND seq < %[1]d", write.Seq, holder)
	return statements
}

// selectViews fills views with the others' leases, and with the counts of requests.
func (l *Ledger) selectViews(batch *protocol.Batch, views []protocol.View) (statements []usagedb.Statement) {
	var all, counting []string
	for i, probe := range batch.Probes {
		row := fmt.Sprintf("%s, %d, %d", l.name(probe.Name), i, probe.Start)
		all = append(all, row)
		if probe.Unit == protocol.Requests {
			counting = append(counting, row)
		}
	}

	var i int
	if all != nil && batch.Holder != "" {
		var lease protocol.Lease
		s := statement(`SELECT column5, amount, oversize = 1, CASE WHEN expires_at > %s THEN wants ELSE 0 END
			FROM %s CROSS JOIN usage_limit_leases JOIN usage_limit_holders USING (holder) WHERE (%s) = (%s) AND holder <> %s`,
			l.now, values(all), nameColumns, nameValues, l.db.Quote(batch.Holder))
		s.Dest, s.Each = []any{&i, &lease.Amount, &lease.Oversize, &lease.Wants}, func() { views[i].Others = views[i].Others.Plus(lease) }
		statements = append(statements, s)
	}
	if counting != nil {
		var period protocol.Period
		var amount int64
		s := statement("SELECT column5, period_start, period_end, amount FROM %s CROSS JOIN usage_limit_counts WHERE (%s) = (%s) AND period_end > column6",
			values(counting), nameColumns, nameValues)
		s.Dest, s.Each = []any{&i, &period.Start, &period.End, &amount}, func() { views[i].Add(batch.Probes[i], period, max(amount, 0)) }
		statements = append(statements, s)
	}
	return statements
}

// sum is a question about the usage events, for one of a batch's probes.
type sum struct {
	probe  int
	period protocol.Period
	query  usagestore.Query
}

func planSums(probes []protocol.Probe) (sums []sum) {
	add := func(probe int, period protocol.Period) {
		query := usagestore.Query{Filter: usagestore.Filter{Under: probes[probe].KeyID}}
		if probes[probe].Model != "" {
			query.By = []usagestore.Dimension{usagestore.ByRequestedModel}
		}
		if period != protocol.Forever {
			query.Since, query.Until = time.Unix(period.Start, 0), time.Unix(period.End, 0)
		}
		sums = append(sums, sum{probe, period, query})
	}
	for i, probe := range probes {
		if probe.Unit == protocol.Requests {
			continue
		}
		add(i, probe.Period)
		if probe.Ending {
			add(i, protocol.Period{Start: probe.End, End: probe.End + seconds(protocol.MaxSkew)})
		}
	}
	return sums
}

// spent returns what the groups of events have used of a limit.
func spent(name protocol.Name, groups []usagestore.Group) int64 {
	var quantity float64
	for _, group := range groups {
		switch {
		case !name.Covers(group.RequestedModel):
		case name.Unit == protocol.USD:
			quantity += group.TotalCostUSD
		default:
			quantity += float64(group.TotalTokens)
		}
	}
	return protocol.Amount(name.Unit, quantity)
}
