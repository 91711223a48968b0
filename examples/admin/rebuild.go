package main

import (
	"context"
	"fmt"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func (c command) rebuild(ctx context.Context) error {
	configured := c.usageFlags()
	if err := c.parse(0); err != nil {
		return err
	}
	config := configured()
	progress := c.startProgress("Rebuilding")
	defer progress.stop()

	// A store would create the tables in a database that was named by mistake.
	err := readDatabase(config, func(usage usagestore.Reader) (err error) {
		for _, err = range usage.Events(ctx, usagestore.Filter{Limit: 1}) {
			break
		}
		return err
	})
	if err != nil {
		return err
	}
	err = writeDatabase(config, func(store *dbi.Store) error {
		return store.Rebuild(ctx, func(done float64) { progress.set("%.0f%%", 100*done) })
	})
	if err != nil {
		return err
	}
	progress.stop()
	_, err = fmt.Fprintln(c.stdout, "The sums are rebuilt.")
	return err
}
