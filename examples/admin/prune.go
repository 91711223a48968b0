package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

const day = 24 * time.Hour

func (c command) prune(ctx context.Context) error {
	configured := c.usageFlags()
	before := c.flags.String("before", "", "delete the events before this `date`, in UTC")
	keep := c.flags.String("keep", "", "delete all but the events of today and of so many `days` before it, in UTC")
	yes := c.flags.Bool("yes", false, "do not ask")
	if err := c.parse(0); err != nil {
		return err
	}
	horizon, err := parseHorizon(*before, *keep)
	if err != nil {
		return err
	}
	config := configured()

	var days []usagestore.Group
	progress := c.startProgress("Counting")
	err = readDatabase(config, func(usage usagestore.Reader) (err error) {
		days, err = daysBefore(ctx, usage, horizon)
		return err
	})
	progress.stop()
	if err != nil {
		return err
	}
	if len(days) == 0 {
		fmt.Fprintf(c.stdout, "There is no event before %s (UTC).\n", horizon.Format(time.DateOnly))
		return nil
	}

	var events int64
	for _, d := range days {
		events += d.Requests
	}
	fmt.Fprintf(c.stderr, "This deletes the events from %s to %s (UTC) in %s, for good: %d at most.\n"+
		"Their sums are kept, except by end user. To keep the events too, run \"admin export\" first.\n",
		days[0].Start.Format(time.DateOnly), days[len(days)-1].Start.Format(time.DateOnly), c.describe(config), events)
	if !*yes {
		if err := c.confirm(ctx, "Delete them?"); err != nil {
			return fmt.Errorf("nothing is deleted: %w", err)
		}
	}
	return writeDatabase(config, func(store *dbi.Store) error { return c.pruneDays(ctx, store, days) })
}

// parseHorizon returns the start of the first day to keep.
func parseHorizon(before, keep string) (time.Time, error) {
	if (before == "") == (keep == "") {
		return time.Time{}, errors.New("give either -before DATE or -keep DAYS")
	}
	if keep != "" {
		days, err := parseDays(keep)
		if err != nil {
			return time.Time{}, fmt.Errorf("-keep is %w", err)
		}
		return time.Now().UTC().AddDate(0, 0, -days).Truncate(day), nil
	}
	t, err := parseTime(before, time.UTC)
	switch {
	case err != nil:
		return t, fmt.Errorf("-before: %w", err)
	case t.After(time.Now()):
		return t, errors.New("-before is in the future")
	case t.Before(time.Unix(0, 0)): // and the zero time would be no bound at all
		return t, errors.New("-before is earlier than 1970")
	}
	return t.UTC().Truncate(day), nil
}

// daysBefore returns the sums of each day from that of the oldest event. Days that were pruned
// earlier have sums too, but no events.
func daysBefore(ctx context.Context, usage usagestore.Reader, horizon time.Time) ([]usagestore.Group, error) {
	filter := usagestore.Filter{Until: horizon, Limit: 1}
	for oldest, err := range usage.Events(ctx, filter) {
		if err != nil {
			return nil, err
		}
		filter.Since = oldest.CreatedAt.Truncate(day)
	}
	if filter.Since.IsZero() {
		return nil, nil
	}
	return usage.Summarize(ctx, usagestore.Query{Filter: filter, Step: usagestore.Day})
}

func (c command) pruneDays(ctx context.Context, store *dbi.Store, days []usagestore.Group) error {
	progress := c.startProgress("Pruning")
	defer progress.stop()
	// Prune would do this too, but cannot tell how far it is.
	if err := store.UpdateRollups(ctx, func(done float64) { progress.set("adding up, %.0f%%", 100*done) }); err != nil {
		return fmt.Errorf("nothing is deleted: %w", err)
	}
	var total int64
	for i, d := range days {
		progress.set("day %d of %d, %d events deleted", i+1, len(days), total)
		deleted, err := store.Prune(ctx, d.Start.Add(day))
		if total += deleted; err != nil {
			return fmt.Errorf("stopped at %s, with %d events deleted and every sum kept; run it again to go on: %w", d.Start.Format(time.DateOnly), total, err)
		}
	}
	progress.stop()
	_, err := fmt.Fprintf(c.stdout, "Events deleted: %d\n", total)
	return err
}

// describe says which database is meant. A DSN may hold a password, so it is not shown.
func (c command) describe(config dbi.Config) string {
	switch {
	case config.SQLitePath() != "":
		return config.SQLitePath()
	case c.flags.Lookup("usage-dsn").Value.String() != "":
		return "the database of -usage-dsn"
	default:
		return "the database of $TOLLGATE_USAGE_DSN"
	}
}

// confirm asks a question, and fails unless the answer is yes.
func (c command) confirm(ctx context.Context, question string) error {
	fmt.Fprint(c.stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() { // nothing can interrupt the read
		answer, _ := bufio.NewReader(c.stdin).ReadString('\n')
		answers <- answer
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(c.stderr)
	}
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.New("answer yes, or give -yes")
	}
	return nil
}
