package pg_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

// A store on the table that package sql ships. Hand it to authorizer.New.
func Example() {
	tokens, err := pg.New(pg.Config{
		DSN:         "postgres://proxy@db1,db2/platform",
		PasswordEnv: "TOKEN_DB_PASSWORD",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer tokens.Close()

	// It connects on Start, or on the first lookup.
	fmt.Println(tokens, tokens.Available())
	// Output: pg.Store(token_auth) false
}

// An admin needs a role that may write to the table, and Migrate one that owns it.
func ExampleAdmin() {
	welcome := func(ctx context.Context, dsn string) error {
		admin, err := pg.NewAdmin(pg.Config{DSN: dsn})
		if err != nil {
			return err
		}
		defer admin.Close()
		if err := admin.Migrate(ctx); err != nil {
			return err
		}
		secret, token, err := admin.Issue(ctx, tokenstore.Grant{
			Models:  []string{"gpt-4o", "claude-*"},
			KeyID:   "acme/search/alice",
			Expires: time.Now().AddDate(0, 0, 30),
		})
		if err != nil {
			return err
		}
		fmt.Println("give this to Alice:", secret, "and keep this:", token.ID)
		return nil
	}
	if err := welcome(context.Background(), "postgres://owner@db/platform"); err != nil {
		log.Fatal(err)
	}
}
