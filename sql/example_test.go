package sql_test

import (
	"fmt"
	"regexp"

	"github.com/tollgate/tollgate/sql"
)

// Pass a schema to your database's Exec as it is. This lists what one creates.
func Example() {
	for _, match := range regexp.MustCompile(`(?m)^CREATE (?:OR REPLACE )?(\w+) (?:IF NOT EXISTS )?(\w+)`).FindAllStringSubmatch(sql.Tokens, -1) {
		fmt.Println(match[1], match[2])
	}
	// Output:
	// TABLE access_tokens
	// VIEW token_auth
	// FUNCTION access_tokens_notify
	// TRIGGER access_tokens_deleted
	// TRIGGER access_tokens_updated
	// TRIGGER access_tokens_truncated
}
