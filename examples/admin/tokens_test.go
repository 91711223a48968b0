package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
)

// succeed returns the output of a command that must work.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	out, err := admin(t, args...)
	require.NoError(t, err)
	return strings.TrimSpace(out)
}

func listed(t *testing.T, args ...string) (tokens []tokenJSON) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(succeed(t, append([]string{"list", "-format", "json"}, args...)...)), &tokens))
	return tokens
}

func TestTokenCommands(t *testing.T) {
	dsn := testserver.NewPostgres(t).Database("postgres").DSN() + " connect_timeout=60" // for a machine that is busy
	t.Setenv(tokenDSNVariable, dsn)
	succeed(t, "init")

	t.Run("issue, update and rotate", func(t *testing.T) {
		before := time.Now()
		secret := succeed(t, "issue", "-model", "claude-*, gpt-4o,", "-model", "o3", "-model", "o3", "-key-id", "acme/alice", "-ttl", "30d")
		token := listed(t, "acme/")[0]
		assert.WithinRange(t, token.Expires.Add(-30*24*time.Hour), before.Add(-time.Millisecond), time.Now())
		want := tokenJSON{token.ID, "acme/alice", "", []string{"claude-*", "gpt-4o", "o3"}, "default", secret[len(secret)-4:], token.Created, token.Expires}
		assert.Equal(t, want, token)

		assert.Contains(t, succeed(t, "update", token.ID, "-ttl", "Never", "-name", "=laptop"), "never")
		want.Name, want.Expires = "=laptop", tokenstore.Never
		assert.Equal(t, []tokenJSON{want}, listed(t, "-key-id", "acme"))
		succeed(t, "update", "-model", "o3", "-provider", "", "-id", token.ID)
		assert.Regexp(t, token.ID+` +acme/alice +=laptop +o3 +- +\w{4} +\S+ +never$`, succeed(t, "list"))
		assert.Contains(t, succeed(t, "list", "-format", "csv"), ",acme/alice,'=laptop,o3,,")

		second := succeed(t, "rotate", token.ID, "-overlap", "1d")
		both := listed(t)
		require.Len(t, both, 2)
		assert.True(t, both[0].Expires.Before(tokenstore.Never))
		assert.True(t, strings.HasSuffix(second, both[1].Hint))
		succeed(t, "rotate", both[1].ID)
		assert.NotContains(t, succeed(t, "list"), both[1].ID)
		succeed(t, "revoke", "-key-id", "acme/alice")
		assert.Equal(t, "[]", succeed(t, "list", "-format", "json"))
	})

	t.Run("revoke", func(t *testing.T) {
		for name, how := range map[string]func(secret, id string) (stdin string, args []string){
			"secret":         func(secret, _ string) (string, []string) { return "", []string{secret} },
			"standard input": func(secret, _ string) (string, []string) { return secret + "\r\n", nil },
			"id":             func(_, id string) (string, []string) { return "", []string{id} },
			"-id":            func(_, id string) (string, []string) { return "", []string{"-id", id} },
		} {
			secret := succeed(t, "issue", "-model", "m", "-no-key-id")
			stdin, args := how(secret, listed(t)[0].ID)
			args = append([]string{"revoke", "-token-dsn", dsn}, args...)
			_, err := adminWithInput(t, stdin, args...)
			require.NoError(t, err, name)
			assert.Empty(t, listed(t), name)
			_, err = adminWithInput(t, stdin, args...)
			assert.EqualError(t, err, "no such token", name)
		}
	})
}

func TestTokenMistakesAreNamed(t *testing.T) {
	t.Setenv(tokenDSNVariable, "")
	for line, want := range map[string]string{
		"init":                                "-token-dsn is required",
		"list -token-dsn port=x":              "invalid port",
		"list -format xml":                    "-format is none of",
		"list a -key-id b":                    "key id once",
		"issue":                               "-model is required",
		"issue -model ,":                      "names no model",
		"issue -model a b":                    "too many arguments",
		"issue -model a":                      "bill nobody",
		"issue -model a -key-id=":             "bill nobody",
		"issue -model a -key-id k -no-key-id": "not both",
		"issue -model a -key-id a//b":         "-key-id has an empty segment",
		"issue -ttl 0":                        "must be positive",
		"issue -ttl 30":                       "not a span like",
		"update -ttl 1h":                      "id once",
		"update some-id":                      "nothing to change",
		"rotate tg_hunter2":                   "that is the token itself",
		"rotate some-id -overlap -1d":         "negative",
		"revoke -token-dsn host=/none":        "give a token or its id",
		"revoke hunter2 -key-id k":            "not both",
		"revoke hunter2 -id some-id":          "not both",
	} {
		_, err := admin(t, strings.Fields(line)...)
		require.ErrorContains(t, err, want, line)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestHelpShowsNoDSN(t *testing.T) {
	t.Setenv(tokenDSNVariable, "password=hunter2")
	var help bytes.Buffer
	require.Error(t, run(t.Context(), []string{"issue", "-h"}, nil, &help, &help))
	assert.Contains(t, help.String(), tokenDSNVariable)
	assert.NotContains(t, help.String(), "hunter2")
}

func TestParseSpan(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "90m": 90 * time.Minute, "30D": 30 * day, "1.5d": 36 * time.Hour, "1w 2d12h": 9*day + 12*time.Hour, "1y": 365 * day,
	} {
		span, err := parseSpan(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, span, text)
	}
	for _, text := range []string{"", "d", "1mo", "300y", "-2d", "soon"} {
		_, err := parseSpan(text)
		assert.Error(t, err, text)
	}
}
