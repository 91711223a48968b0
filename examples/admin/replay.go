package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tollgate/tollgate/usagestore/dbi"
	"github.com/tollgate/tollgate/usagestore/spool"
)

func (c command) replay(ctx context.Context) (err error) {
	configured := c.usageFlags()
	dir := c.flags.String("spool", "", "the spool `directory` (default: the one in the data directory)")
	rejected := c.flags.Bool("rejected", false, "also try the lines under rejected/ again")
	if err := c.parse(0); err != nil {
		return err
	}
	config := configured()
	if *dir != "" {
		config.SpoolDir = *dir
	}
	if _, err := os.Stat(config.SpoolDir); err != nil {
		return err
	}
	store, err := dbi.New(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(context.Background())) }()
	if *rejected {
		if err := restoreRejected(config); err != nil {
			return err
		}
	}

	var rows, lines int
	progress := c.startProgress("Replaying")
	defer progress.stop()
	for more := true; more; {
		batch, err := store.ReplaySpool(ctx)
		if err != nil {
			return fmt.Errorf("after %d lines: %w", lines, err)
		}
		rows, lines, more = rows+batch.Replayed, lines+batch.Consumed, batch.Remaining
		progress.set("%d lines, %d rows added", lines, rows)
	}
	progress.stop()

	stats := store.Stats()
	bad := stats.Lost + stats.Unreadable
	fmt.Fprintf(c.stdout, "%d lines: %d rows added, %d stored already, %d rejected\n", lines, rows, int64(lines-rows)-bad, bad)
	if stats.SpoolFiles > 0 {
		fmt.Fprintf(c.stderr, "Files left, because they are in use or cannot be opened: %d\n", stats.SpoolFiles)
	}
	if bad > 0 {
		return fmt.Errorf("the rejected lines are kept in %s", filepath.Join(config.SpoolDir, "rejected"))
	}
	return nil
}

func restoreRejected(config dbi.Config) error {
	dir, err := spool.New(config.SpoolDir, config.Logger)
	if err == nil {
		_, err = dir.Restore()
	}
	return err
}
