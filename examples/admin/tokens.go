package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

const tokenDSNVariable = "TOLLGATE_TOKEN_DSN" //nolint:gosec // a variable's name

// tokenDatabase defines -token-dsn. Once the flags are parsed, its result calls a
// function with an admin on that database.
func (c command) tokenDatabase() func(func(*pg.Admin) error) error {
	dsn := c.dsnFlag("token-dsn", tokenDSNVariable, "PostgreSQL `DSN` of the tokens")
	return func(use func(*pg.Admin) error) error {
		if dsn() == "" {
			return errors.New("-token-dsn is required, unless " + tokenDSNVariable + " is set")
		}
		admin, err := pg.NewAdmin(pg.Config{DSN: dsn(), Logger: slog.New(slog.NewTextHandler(c.stderr, nil))})
		if err != nil {
			return fmt.Errorf("-token-dsn: %w", err)
		}
		defer admin.Close()
		return use(admin)
	}
}

func (c command) initTokens(ctx context.Context) error {
	withAdmin := c.tokenDatabase()
	if err := c.parse(0); err != nil {
		return err
	}
	if err := withAdmin(func(admin *pg.Admin) error { return admin.Migrate(ctx) }); err != nil {
		return err
	}
	fmt.Fprintln(c.stderr, "The table access_tokens and the view token_auth are ready.")
	return nil
}

func (c command) issue(ctx context.Context) error {
	withAdmin, options := c.tokenDatabase(), c.grantFlags(" (required)", ` (default "default")`, " (default 15m)")
	if err := c.parse(0); err != nil {
		return err
	}
	if options.models == nil {
		return errors.New("-model is required")
	}
	if options.keyID == nil && !options.noKeyID {
		return errBillsNobody
	}
	grant, err := options.applyTo(tokenstore.Grant{Provider: "default", Expires: time.Now().Add(15 * time.Minute)})
	if err != nil {
		return err
	}
	return withAdmin(func(admin *pg.Admin) error {
		secret, token, err := admin.Issue(ctx, grant)
		if err != nil {
			return err
		}
		return c.printSecret(secret, token)
	})
}

// printSecret keeps standard output to the secret alone, for a script to capture.
func (c command) printSecret(secret string, token tokenstore.Token) error {
	if _, err := fmt.Fprintln(c.stdout, secret); err != nil {
		return err
	}
	fmt.Fprintf(c.stderr, "Id: %s\nExpires: %s\n", cmp.Or(token.ID, `none until "admin init" has upgraded the table`), formatTime(token.Expires))
	return nil
}

// parseWithID is parse for a command on one token, whose id is -id or the argument.
func (c command) parseWithID() (string, error) {
	id := c.flags.String("id", "", `the token's id, as "admin list" shows it; it can be the argument instead`)
	if err := c.parse(1); err != nil {
		return "", err
	}
	if (*id == "") == (c.flags.Arg(0) == "") {
		return "", errors.New("give the token's id once, as the argument or as -id")
	}
	given := strings.TrimSpace(cmp.Or(*id, c.flags.Arg(0)))
	if strings.HasPrefix(given, tokenstore.SecretPrefix) {
		return "", errors.New(`that is the token itself: "admin list" shows its id, beside its last four characters`)
	}
	return given, nil
}

func (c command) update(ctx context.Context) error {
	withAdmin, options := c.tokenDatabase(), c.grantFlags("", "", "")
	id, err := c.parseWithID()
	if err != nil {
		return err
	}
	if options.empty() {
		return errors.New("nothing to change: give -model, -provider, -key-id, -name or -ttl")
	}
	return withAdmin(func(admin *pg.Admin) error {
		token, err := admin.Get(ctx, id)
		if err != nil {
			return err
		}
		token.Grant, err = options.applyTo(token.Grant)
		if err != nil {
			return err
		}
		if err := admin.Update(ctx, id, token.Grant); err != nil {
			return err
		}
		return writeTokenTable(c.stdout, []tokenstore.Token{token})
	})
}

func (c command) rotate(ctx context.Context) error {
	withAdmin := c.tokenDatabase()
	var overlap time.Duration
	c.flags.Func("overlap", "the `span` for which the old token still works, such as 1h or 7d (default 0: it stops at once)", func(text string) (err error) {
		overlap, err = parseSpan(text)
		return err
	})
	id, err := c.parseWithID()
	if err != nil {
		return err
	}
	return withAdmin(func(admin *pg.Admin) error {
		secret, token, err := admin.Rotate(ctx, id, overlap)
		if err != nil {
			return err
		}
		return c.printSecret(secret, token)
	})
}

func (c command) revoke(ctx context.Context) error {
	withAdmin := c.tokenDatabase()
	id := c.flags.String("id", "", "revoke the token of this id, and not the token or id in the argument or on standard input")
	keyID := c.flags.String("key-id", "", "revoke all tokens of exactly this key id")
	if err := c.parse(1); err != nil {
		return err
	}
	argument := c.flags.Arg(0)
	switch {
	case *keyID != "" && (argument != "" || *id != ""):
		return errors.New("give a token or -key-id, not both")
	case *id != "" && argument != "":
		return errors.New("give a token or -id, not both")
	}

	return withAdmin(func(admin *pg.Admin) (err error) {
		revoked := int64(1)
		switch {
		case *keyID != "":
			revoked, err = admin.RevokeKeyID(ctx, *keyID)
		case *id != "":
			err = admin.Revoke(ctx, *id)
		default:
			err = c.revokeSecretOrID(ctx, admin, argument)
		}
		if err == nil {
			fmt.Fprintln(c.stderr, "Tokens revoked:", revoked)
		}
		return err
	})
}

// revokeSecretOrID tries both, since a secret from plain SQL can look like anything.
func (c command) revokeSecretOrID(ctx context.Context, admin *pg.Admin, text string) error {
	if text == "" || text == "-" { // standard input keeps a secret out of the shell's history
		text, _ = bufio.NewReader(c.stdin).ReadString('\n')
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return errors.New("give a token or its id, as the argument or on standard input, or give -key-id")
	}
	if err := admin.RevokeSecret(ctx, text); !errors.Is(err, tokenstore.ErrNotFound) {
		return err
	}
	return admin.Revoke(ctx, text)
}
