package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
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

// readerFlags returns a function that, once the flags are parsed, gives use the usage
// database or a JSON log.
func (c command) readerFlags() func(use func(usagestore.Reader) error) error {
	database := c.usageFlags()
	path := c.flags.String("usage-log", "", "read the JSON log at this `path`, a file or a directory, and no database")
	return func(use func(usagestore.Reader) error) error {
		switch {
		case !c.given("usage-log"):
			return readDatabase(database(), use)
		case c.given("usage-dsn") || c.given("data"):
			return errors.New("-usage-log goes with neither -usage-dsn nor -data")
		default:
			return readLog(jsonlog.Config{Path: *path, Logger: database().Logger}, use)
		}
	}
}

// given reports whether a flag is on the command line, even if it is empty.
func (c command) given(name string) (found bool) {
	c.flags.Visit(func(f *flag.Flag) { found = found || f.Name == name })
	return found
}

func readDatabase(config dbi.Config, use func(usagestore.Reader) error) error {
	reader, err := dbi.NewReader(config)
	if err != nil {
		return err
	}
	return errors.Join(use(reader), reader.Close())
}

// writeDatabase leaves the spool to the proxy.
func writeDatabase(config dbi.Config, use func(*dbi.Store) error) error {
	config.SpoolDir = ""
	store, err := dbi.New(config)
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close(context.Background()))
}

// readLog refuses a path that is missing or holds something else, which the store would take
// for an empty log.
func readLog(config jsonlog.Config, use func(usagestore.Reader) error) error {
	if _, err := os.Stat(config.Path); err != nil {
		return fmt.Errorf("-usage-log: %w", err)
	}
	log, err := jsonlog.New(config)
	if err != nil {
		return err
	}
	err = use(log)
	switch stats := log.Stats(); {
	case err != nil, stats.Readable > 0:
	case stats.Unreadable > 0:
		err = fmt.Errorf("%s holds no usage event: each is a JSON object on a line or in a file of its own, in UTF-8 and not compressed", config.Path)
	default:
		config.Logger.Warn("the log is empty; of a directory, only the *.json files are read", "path", config.Path)
	}
	return errors.Join(err, log.Close(context.Background()))
}
