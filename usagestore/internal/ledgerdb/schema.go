package ledgerdb

import (
	"context"
	"errors"
	"fmt"

	"github.com/tollgate/tollgate/internal/usagedb"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// Install creates the ledger's tables through w, if they are missing.
func Install(ctx context.Context, w database.Writer) error {
	var installed bool
	check := func(tx database.Session) error {
		return tx.Query(ctx, w.Dialect().LimitsInstalled, nil, []any{&installed}, func() {})
	}
	if err := w.Snapshot(ctx, check); err != nil || installed {
		return err
	}
	return w.Alter(ctx, func(tx database.Session) error {
		if err := check(tx); err != nil || installed { // by a process that had its turn first
			return err
		}
		return tx.Exec(ctx, w.Dialect().LimitSchema)
	})
}

func (db *DB) prepare(ctx context.Context) error {
	if db.prepared.Load() {
		return nil
	}
	db.config.PrepareEvents(ctx)
	if db.config.Migrate {
		if err := Install(ctx, db.config.Writer); err != nil {
			return err
		}
	}
	db.prepared.Store(true)
	return nil
}

// observe has the next attempt begin afresh, if the database may not be what it was.
func (db *DB) observe(err error) {
	db.config.Observe(err)
	if err == nil {
		return
	}
	if class := database.Describe(err).Class; class == database.TableUnusable || class == database.Replaced {
		db.prepared.Store(false)
		db.state.Store(nil)
	}
}

// explain words an error for the ledger, and says what to do about a missing table or right.
func (db *DB) explain(err error) error {
	if err == nil {
		return nil
	}
	failure := database.Describe(err)
	script := "limits.sqlite.sql"
	if db.PostgreSQL() {
		script = "limits.postgresql.sql as the owner of usage_events, and grant the rights that it lists"
	}
	advice := ""
	switch {
	case failure.Class == database.ConnectFailed, failure.Class == database.ConnectionLost:
		return fmt.Errorf("%w: %s", usagestore.ErrUnavailable, failure.Text)
	case failure.Class == database.RowRefused:
		return usagedb.Rejection{Cause: errors.New(failure.Text)}
	case failure.Class != database.TableUnusable:
	case db.config.Migrate:
		advice = "; apply the script " + script
	default:
		advice = "; Config.DisableAutoMigrate is set, so apply the script " + script
	}
	return usagedb.Rejection{Cause: fmt.Errorf("%w: %s%s", usagestore.ErrUnavailable, failure.Text, advice)}
}
