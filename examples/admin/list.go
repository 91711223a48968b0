package main

import (
	"context"
	"encoding/csv"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

var tokenFormats = map[string]func(io.Writer, []tokenstore.Token) error{
	"table": writeTokenTable, "json": writeTokenJSON, "csv": writeTokenCSV,
}

func (c command) list(ctx context.Context) error {
	withAdmin := c.tokenDatabase()
	keyID := c.flags.String("key-id", "", "list only this key id and those below it; it can be the argument instead")
	c.flags.StringVar(keyID, "under", "", "the same as -key-id")
	format := c.flags.String("format", "table", "table, json or csv")
	if err := c.parseKeyID(keyID); err != nil {
		return err
	}
	write, known := tokenFormats[strings.ToLower(*format)]
	if !known {
		return errors.New("-format is none of table, json and csv")
	}
	return withAdmin(func(admin *pg.Admin) error {
		tokens, err := admin.List(ctx, strings.TrimSuffix(*keyID, "/"))
		if err != nil {
			return err
		}
		return write(c.stdout, tokens)
	})
}

func writeTokenTable(w io.Writer, tokens []tokenstore.Token) error {
	return writeTable(w, tokenRows(tokens, cell))
}

func writeTokenCSV(w io.Writer, tokens []tokenstore.Token) error {
	return csv.NewWriter(w).WriteAll(tokenRows(tokens, spreadsheetSafe))
}

// tokenRows lays tokens out as a table. Text that people wrote goes through safe.
func tokenRows(tokens []tokenstore.Token, safe func(string) string) [][]string {
	table := [][]string{{"id", "key_id", "name", "models", "provider", "hint", "created", "expires"}}
	for _, t := range tokens {
		table = append(table, []string{
			t.ID, safe(t.KeyID), safe(t.Name), safe(strings.Join(t.Models, ",")), safe(t.Provider), safe(t.Hint),
			formatTime(t.Created), formatTime(t.Expires),
		})
	}
	return table
}

func formatTime(t time.Time) string {
	if t.Equal(tokenstore.Never) {
		return "never"
	}
	return t.UTC().Format(time.RFC3339)
}

// tokenJSON is a token under the names of the table's columns.
type tokenJSON struct {
	ID       string    `json:"id"`
	KeyID    string    `json:"key_id"`
	Name     string    `json:"name"`
	Models   []string  `json:"models"`
	Provider string    `json:"provider"`
	Hint     string    `json:"hint"`
	Created  time.Time `json:"created"`
	Expires  time.Time `json:"expires"`
}

func writeTokenJSON(w io.Writer, tokens []tokenstore.Token) error {
	list := make([]tokenJSON, len(tokens))
	for i, t := range tokens {
		list[i] = tokenJSON{t.ID, t.KeyID, t.Name, t.Models, t.Provider, t.Hint, t.Created, t.Expires}
	}
	return writeJSON(w, list)
}
