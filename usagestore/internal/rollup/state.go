package rollup

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
)

// The bounds of what the rollups can cover.
const (
	allTimes = relation.Undated
	noTimes  = 253402300800 // the year 10000
	allIDs   = math.MaxInt64
	noIDs    = math.MinInt64 / 2 // below any id, and safe to subtract
)

// markStale has the rollups built again.
const markStale = "UPDATE usage_rollup_state SET stale = 1, version = version + 1"

// State is what one snapshot says of the rollups.
type State struct {
	Setup database.Setup

	// Since and LastID bound the events that the rollups cover, if they are [State.Usable].
	Since, LastID int64
	// NewestID is the highest id in usage_events, if the rollups follow ids.
	NewestID int64
	// PrunedBefore is the horizon: no event from then on has been pruned. It is zero if none has.
	PrunedBefore time.Time
	// Months are those in which each table has events, in order. The first may be
	// [relation.Undated].
	Months map[Table][]int64

	// openID ends the chunk that is being written, and openRows counts those of its rows that are.
	openID, openRows               int64
	catalog                        database.Setup // Setup as the catalog alone gives it
	hasRow, stale                  bool
	version, watchedID, prunedRows int64
}

// Usable reports whether this role can read the rollups, and they can be trusted.
func (s *State) Usable() bool {
	return s.Setup.Has(database.Installed|database.Watched|database.ReadsRollups) && !s.stale && s.openRows == 0
}

// CoversAllTimes reports whether the build has reached the oldest event.
func (s *State) CoversAllTimes() bool { return s.Since == allTimes }

// CoversAllIDs reports whether inserts are changes, and do not have to be read from the events.
func (s *State) CoversAllIDs() bool { return s.LastID == allIDs }

func (s *State) readable() bool {
	return s.Setup.Has(database.ReadsState) || s.Setup.Has(database.HasPruned) // or else nothing depends on it
}

// ReadState reads the state, with the months.
func ReadState(ctx context.Context, tx database.Session, d *database.Dialect) (*State, error) {
	s, err := readState(ctx, tx, d)
	if err != nil {
		return nil, err
	}
	s.Months = map[Table][]int64{}
	for table, needed := range map[Table]bool{Live: s.Usable(), Pruned: !s.PrunedBefore.IsZero() && s.Setup.Has(database.ReadsPruned)} {
		if !needed {
			continue
		}
		var month int64
		query := fmt.Sprintf("SELECT DISTINCT bucket FROM %s WHERE span = %d AND depth = 0", table, Month)
		if err := tx.Query(ctx, query, nil, []any{&month}, func() { s.Months[table] = append(s.Months[table], month) }); err != nil {
			return nil, err
		}
		slices.Sort(s.Months[table])
	}
	return s, nil
}

// readState reads what a query needs.
func readState(ctx context.Context, tx database.Session, d *database.Dialect) (*State, error) {
	return read(ctx, tx, d, (*State).readable)
}

// readIfInstalled leaves a state that is missing, or closed to this role, to its caller.
func readIfInstalled(ctx context.Context, tx database.Session, d *database.Dialect) (*State, error) {
	return read(ctx, tx, d, func(s *State) bool { return s.Setup.Has(database.Installed | database.ReadsState) })
}

// horizon is the end of the last day in usage_pruned, or NULL.
var horizon = fmt.Sprintf("(SELECT max(bucket) + 86400 FROM usage_pruned WHERE span = %d AND depth = 0)", Day)

func read(ctx context.Context, tx database.Session, d *database.Dialect, withRow func(*State) bool) (*State, error) {
	s := &State{stale: true}
	var bits int64
	err := tx.Query(ctx, "SELECT "+d.RollupSetup, nil, []any{&bits}, func() { s.Setup = database.Setup(bits) })
	if s.catalog = s.Setup; err != nil || !withRow(s) {
		return s, err
	}

	newestID, prunedBefore := "0", "CASE WHEN pruned_rows > 0 THEN pruned_before END"
	if d.OneWriter {
		newestID = "(SELECT COALESCE(max(id), 0) FROM usage_events)"
	}
	if s.Setup.Has(database.HasPruned | database.ReadsPruned) { // the state only has a copy, for other roles
		prunedBefore = horizon
	}
	query := fmt.Sprintf(`SELECT only_row IS NOT NULL, COALESCE(stale, 1) <> 0, COALESCE(version, 0), COALESCE(since, 0), COALESCE(last_id, 0),
		COALESCE(watched_id, 0), COALESCE(open_id, 0), COALESCE(open_rows, 0), COALESCE(pruned_rows, 0), %s, %s
		FROM (SELECT 1) AS one LEFT JOIN usage_rollup_state ON true`, prunedBefore, newestID)
	var before *int64
	dest := []any{&s.hasRow, &s.stale, &s.version, &s.Since, &s.LastID, &s.watchedID, &s.openID, &s.openRows, &s.prunedRows, &before, &s.NewestID}
	return s, tx.Query(ctx, query, nil, dest, func() {
		if before != nil {
			s.PrunedBefore = time.Unix(*before, 0).UTC()
		}
		if !s.hasRow { // somebody has emptied every table, and the script mends that
			s.Setup &^= database.Installed
		}
	})
}

// Outdated returns the condition that statements which were planned for s would give a wrong
// sum, or a slow one, in a later snapshot. Months that s lacks only make them slower.
func (s *State) Outdated(d *database.Dialect) string {
	condition := fmt.Sprintf("%s <> %d", d.RollupSetup, s.catalog)
	switch {
	case !s.readable():
		return condition
	case !s.hasRow:
		return condition + " OR EXISTS (SELECT 1 FROM usage_rollup_state)"
	}
	return fmt.Sprintf(`%s OR NOT EXISTS (SELECT 1 FROM usage_rollup_state
		WHERE stale = %d AND since = %d AND last_id = %d AND open_rows = %d AND pruned_rows = %d)`,
		condition, bit(s.stale), s.Since, s.LastID, s.openRows, s.prunedRows)
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
