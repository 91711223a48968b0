package dbi

import (
	"context"

	"github.com/tollgate/tollgate/internal/usagedb"
	"github.com/tollgate/tollgate/usagestore/internal/ledgerdb"
	"github.com/tollgate/tollgate/usagestore/internal/postgres"
)

// LedgerDB is for package ledger, and of no use outside this module.
func (s *Store) LedgerDB() usagedb.DB { return s.ledger }

// openLedger gives the ledger connections of its own on PostgreSQL. On SQLite it takes turns on the
// one that writes.
func (s *Store) openLedger() error {
	config := ledgerdb.Config{
		Writer: s.db, Reader: s.reader.pool, Timeout: s.config.WriteTimeout,
		Migrate: !s.config.DisableAutoMigrate, PrepareEvents: s.prepareForLedger, Observe: s.observeRollups,
		Events: s.writer, Backlog: s.backlog, Life: s.life,
	}
	if s.config.Backend == PostgreSQL {
		settings, err := s.config.postgres(false)
		if err != nil {
			return err
		}
		own, err := postgres.NewWriter(settings)
		if err != nil {
			return err
		}
		config.Writer, config.Reader, config.Exchange, s.ledgerPool = own, own, own.Exchange, own
	}
	s.ledger = ledgerdb.New(config)
	return nil
}

// prepareForLedger applies the schema of the events, if nobody has, and starts their rollups. If it
// fails, the ledger's own statements tell whether that matters.
func (s *Store) prepareForLedger(ctx context.Context) {
	if !s.schema.Prepared() && s.schema.Start().Writable(ctx) == nil {
		s.rollups.Install(ctx)
	}
	s.settled()
}

// installLedger makes one attempt. A store works without those tables, so a failure is for the
// ledger to report, if there is one.
func (s *Store) installLedger(ctx context.Context) {
	if !s.config.DisableAutoMigrate {
		ctx, cancel := context.WithTimeout(ctx, s.config.WriteTimeout)
		defer cancel()
		s.observeRollups(ledgerdb.Install(ctx, s.db))
	}
}
