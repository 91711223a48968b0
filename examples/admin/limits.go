package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

const limitHelp = `usage: admin limit set KEY_ID -max 100 -per month [-unit usd] [-model MODEL] [-zone ZONE]
       admin limit list [KEY_ID]
       admin limit delete KEY_ID -per month [-unit usd] [-model MODEL]

"admin limit set -h" lists all flags.`

func (c command) limits(ctx context.Context) error {
	if len(c.args) == 0 {
		return errors.New("limit needs set, list or delete\n" + limitHelp)
	}
	verb := strings.ToLower(c.args[0])
	c.args = c.args[1:]
	c.flags.Init("limit "+verb, c.flags.ErrorHandling())
	switch verb {
	case "set":
		return c.setLimit(ctx)
	case "list":
		return c.listLimits(ctx)
	case "delete":
		return c.deleteLimit(ctx)
	case "help", "-h", "-help", "--help":
		_, err := fmt.Fprintln(c.stdout, limitHelp)
		return err
	default:
		return errors.New("limit needs set, list or delete first\n" + limitHelp)
	}
}

func (c command) setLimit(ctx context.Context) error {
	var l limit.Limit
	database := c.usageFlags()
	c.flags.Func("max", "the most `dollars`, tokens or requests of a period; 0 admits nothing", func(text string) (err error) {
		if l.Max, err = strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(text), "$"), 64); err != nil {
			return errors.New("not a number such as 12.50, 60000 or 2e6")
		}
		return nil
	})
	c.flags.StringVar(&l.Zone, "zone", "", "the time `zone` in which periods begin, such as Asia/Tokyo (default UTC)")
	if err := c.parseLimit(&l); err != nil {
		return err
	}
	if !c.given("max") {
		return errors.New("-max is required")
	}
	return withLimiter(ctx, database(), func(limiter *limit.Limiter) error {
		if err := limiter.Set(ctx, l); err != nil {
			return err
		}
		// The others that bind the key may be tighter, and this one may be spent already.
		binding, err := limiter.Status(ctx, strings.TrimRight(strings.TrimSpace(l.KeyID), "/"))
		if err != nil {
			return fmt.Errorf("the limit is set, but cannot be shown: %w", err)
		}
		return writeLimitTable(c.stdout, binding)
	})
}

func (c command) deleteLimit(ctx context.Context) error {
	var l limit.Limit
	database := c.usageFlags()
	if err := c.parseLimit(&l); err != nil {
		return err
	}
	return withLimiter(ctx, database(), func(limiter *limit.Limiter) error {
		err := limiter.Delete(ctx, l)
		if errors.Is(err, limit.ErrNotFound) {
			return errors.New(`no limit has that key id, -unit, -per and -model; "admin limit list" shows them all`)
		}
		return err
	})
}

// parseLimit reads the command line, with the flags that say which limit is meant.
func (c command) parseLimit(l *limit.Limit) error {
	c.flags.StringVar(&l.KeyID, "key-id", "", "the limit binds this key id and those below it, together; it can be the argument instead")
	all := c.flags.Bool("all", false, "the limit binds all keys together")
	c.flags.StringVar((*string)(&l.Unit), "unit", string(limit.USD), "usd, tokens or requests")
	c.flags.StringVar((*string)(&l.Per), "per", "", "minute, hour, day, week, month or ever")
	c.flags.StringVar(&l.Model, "model", "", "the limit binds only the requests for this model, or for a pattern with *")
	err := c.parseKeyID(&l.KeyID)
	switch {
	case err != nil:
		return err
	case *all == (l.KeyID != ""): // so that an empty shell variable does not limit everyone
		return errors.New("give either a key id or -all")
	case l.Per == "":
		return errors.New("-per is required: minute, hour, day, week, month or ever")
	default:
		return nil
	}
}

// parseKeyID reads the command line, and takes its argument for the flag -key-id.
func (c command) parseKeyID(keyID *string) error {
	if err := c.parse(1); err != nil {
		return err
	}
	if *keyID != "" && c.flags.Arg(0) != "" {
		return errors.New("give the key id once, as the argument or as -key-id")
	}
	*keyID = cmp.Or(*keyID, c.flags.Arg(0))
	return nil
}

var limitFormats = map[string]func(io.Writer, []limit.Status) error{
	"table": writeLimitTable, "json": writeLimitJSON, "csv": writeLimitCSV,
}

func (c command) listLimits(ctx context.Context) error {
	database := c.usageFlags()
	keyID := c.flags.String("key-id", "", "list only the limits on this key id and on those below it; it can be the argument instead")
	format := c.flags.String("format", "table", "table, json or csv")
	if err := c.parseKeyID(keyID); err != nil {
		return err
	}
	write, known := limitFormats[strings.ToLower(*format)]
	if !known {
		return errors.New("-format is none of table, json and csv")
	}
	return withLimiter(ctx, database(), func(limiter *limit.Limiter) error {
		statuses, err := limiter.List(ctx, *keyID)
		if err != nil {
			return err
		}
		for _, s := range statuses {
			if s.Problem != "" {
				fmt.Fprintf(c.stderr, "The limit of %s on %s per %s: %s\n", cell(s.KeyID), s.Unit, s.Per, terminalSafe(s.Problem))
			}
		}
		return write(c.stdout, statuses)
	})
}

// withLimiter makes no new SQLite file: a limit in the wrong directory would bind nothing.
func withLimiter(ctx context.Context, config dbi.Config, use func(*limit.Limiter) error) error {
	if _, err := os.Stat(config.Path); config.Path != "" && err != nil {
		return fmt.Errorf("no usage database (start the proxy once, or give its -data or -usage-dsn): %w", err)
	}
	return writeDatabase(config, func(store *dbi.Store) error {
		limiter, err := limit.New(limit.Config{Ledger: ledger.New(store), Logger: config.Logger})
		if err != nil {
			return err
		}
		return errors.Join(use(limiter), limiter.Close(ctx))
	})
}

func writeLimitTable(w io.Writer, statuses []limit.Status) error {
	rows := limitRows(statuses, cell)
	for i, s := range statuses {
		if s.KeyID == "" {
			rows[i+1][0] = "(all)"
		}
	}
	return writeTable(w, rows)
}

func writeLimitCSV(w io.Writer, statuses []limit.Status) error {
	return csv.NewWriter(w).WriteAll(limitRows(statuses, spreadsheetSafe))
}

// limitRows lays limits out as a table. Text that people wrote goes through safe.
func limitRows(statuses []limit.Status, safe func(string) string) [][]string {
	table := [][]string{{"key_id", "model", "unit", "per", "zone", "max", "used", "resets"}}
	for _, s := range statuses {
		resets := "never"
		if !s.Resets.IsZero() {
			resets = s.Resets.Format(time.RFC3339)
		}
		table = append(table, []string{
			safe(s.KeyID), safe(s.Model), string(s.Unit), string(s.Per), safe(cmp.Or(s.Zone, "UTC")), decimal(s.Max), decimal(s.Used), resets,
		})
	}
	return table
}

// limitJSON is a limit under the names of the table's columns.
type limitJSON struct {
	KeyID  string       `json:"key_id"`
	Model  string       `json:"model"`
	Unit   limit.Unit   `json:"unit"`
	Per    limit.Period `json:"per"`
	Zone   string       `json:"zone"`
	Max    float64      `json:"max"`
	Used   float64      `json:"used"`
	Resets time.Time    `json:"resets,omitzero"`
}

func writeLimitJSON(w io.Writer, statuses []limit.Status) error {
	list := make([]limitJSON, len(statuses))
	for i, s := range statuses {
		list[i] = limitJSON{s.KeyID, s.Model, s.Unit, s.Per, cmp.Or(s.Zone, "UTC"), s.Max, s.Used, s.Resets}
	}
	return writeJSON(w, list)
}
