package pg_test

import (
	"fmt"
	"log"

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
