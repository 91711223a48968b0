package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
	"github.com/tollgate/tollgate/usagestore/spool"
)

// usageFlags returns a function that gives, once the flags are parsed, the usage
// database and the spool of the example proxy.
func (c command) usageFlags() func() dbi.Config {
	dsn := c.dsnFlag("usage-dsn", "TOLLGATE_USAGE_DSN", "`DSN` of the usage database, if not SQLite in the data directory")
	data := c.flags.String("data", "tollgate-data", "the proxy's data `directory`")
	return func() dbi.Config {
		config := dbi.Config{DSN: dsn(), SpoolDir: filepath.Join(*data, "spool"), Logger: slog.New(slog.NewTextHandler(c.stderr, nil))}
		if config.DSN == "" {
			config.Path = filepath.Join(*data, "usage.sqlite")
		}
		return config
	}
}

func (c command) report(ctx context.Context) (err error) {
	var filter usagestore.Filter
	configured := c.usageFlags()
	format := c.flags.String("format", "table", "table, json or csv")
	c.flags.Func("since", "first `time` to count: 2026-10-01 (UTC), 2026-10-01T12:00:00+02:00, or 24h or 7d ago", setTime(&filter.Since))
	c.flags.Func("until", "first `time` not to count, written like -since", setTime(&filter.Until))
	c.flags.StringVar(&filter.APIKeyID, "key-id", "", "count only this customer")
	c.flags.StringVar(&filter.Model, "model", "", "count only this served model")
	c.flags.IntVar(&filter.Limit, "limit", 20, "how many recent events the JSON has")
	if err := c.parse(0); err != nil {
		return err
	}
	write, ok := formats[strings.ToLower(*format)]
	if !ok {
		return errors.New("-format is none of table, json and csv")
	}
	if !filter.Until.IsZero() && !filter.Since.Before(filter.Until) {
		return errors.New("-since must be before -until, which is not counted itself")
	}

	reader, err := dbi.NewReader(configured())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	report, err := reader.Report(ctx, filter)
	if err != nil {
		return err
	}
	return write(c.stdout, report)
}

func setTime(t *time.Time) func(string) error {
	return func(text string) (err error) {
		relative := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "-")
		if count, ok := strings.CutSuffix(relative, "d"); ok {
			if days, err := strconv.Atoi(count); err == nil {
				*t = time.Now().UTC().AddDate(0, 0, -days)
				return nil
			}
		}
		if ago, err := time.ParseDuration(relative); err == nil {
			*t = time.Now().Add(-ago)
			return nil
		}
		if *t, err = usagestore.ParseTime(text); err != nil {
			return fmt.Errorf("%w, nor a span like 24h", err)
		}
		return nil
	}
}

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
	for shown, more := time.Now(), true; more; {
		batch, err := store.ReplaySpool(ctx)
		if err != nil {
			return fmt.Errorf("after %d lines: %w", lines, err)
		}
		rows, lines, more = rows+batch.Replayed, lines+batch.Consumed, batch.Remaining
		if time.Since(shown) >= time.Second {
			shown = time.Now()
			fmt.Fprintf(c.stderr, "%d lines so far, %d rows added\n", lines, rows)
		}
	}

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
