package pg_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

// reader makes a read-only role with just SELECT on the view.
func reader(t *testing.T, db testserver.Database, password string) string {
	t.Helper()
	role := "reader_" + db.Name
	db.Exec(t, fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD '%[2]s'; GRANT SELECT ON token_auth TO %[1]s;
		ALTER ROLE %[1]s SET default_transaction_read_only = on`, role, password))
	return role
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestWaysToConnect(t *testing.T) {
	db := newDatabase(t)
	role := reader(t, db, "s3 cret;")
	fill := strings.NewReplacer("$port", fmt.Sprint(db.Port), "$db", db.Name, "$role", role, "$socket", db.SocketDir).Replace
	for name, c := range map[string]struct {
		config pg.Config
		env    map[string]string
	}{
		"Perl": {
			pg.Config{DSN: "dbi:Pg:host=localhost;port=$port;database=$db;keepalives_idle=5;connect_timeout=9", User: role, PasswordEnv: "PW"},
			map[string]string{"PW": "s3 cret;", "PGPASSWORD": "wrong"},
		},
		"hostaddr": {config: pg.Config{DSN: "dbi:Pg:host=db.invalid;hostaddr=127.0.0.1;port=$port;db=$db;user=$role;password='s3 cret;'"}},
		"URL":      {config: pg.Config{DSN: "postgresql://$role:s3%20cret%3B@127.0.0.1:$port/$db"}},
		"client settings": {config: pg.Config{
			DSN: "host=127.0.0.1 port=$port dbname=$db user=$role password='s3 cret;' " +
				"ssl_min_protocol_version=TLSv1.3 gssdelegation=1 oauth_scope=x sslkeylogfile=/none replication=0",
		}},
		"socket": {config: pg.Config{DSN: "dbi:Pg:host=$socket;port=$port;dbname=$db", User: role}},
		"variables": {
			pg.Config{DSN: "dbi:Pg:"},
			map[string]string{"PGHOST": "127.0.0.1", "PGPORT": "$port", "PGDATABASE": "$db", "PGUSER": role, "PGPASSWORD": "s3 cret;"},
		},
		"service and .pgpass": {
			pg.Config{DSN: "dbi:Pg:service=tokens", User: role},
			map[string]string{
				"PGSERVICEFILE": tempFile(t, fill("[tokens]\nhost=127.0.0.1\nport=$port\ndbname=$db\nkeepalives_count=2\n")),
				"PGPASSFILE":    tempFile(t, fill("*:*:*:$role:s3 cret;\n")),
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for variable, value := range c.env {
				t.Setenv(variable, fill(value))
			}
			c.config.DSN = fill(c.config.DSN)
			g := newGate(t, c.config)
			assert.Equal(t, 200, g.status("T"))
			assert.True(t, g.Stats().Listening)
		})
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // its certificate is good for 127.0.0.1
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))

	server := testserver.NewPostgres(t)
	server.WriteFile(t, "server.crt", certificate)
	server.WriteFile(t, "server.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	server.Set(t, "ssl", "on")
	db := withTokens(t, server.Database("postgres"))

	dsn := db.DSN() + " sslmode=verify-full sslrootcert=" + tempFile(t, certificate)
	assert.Equal(t, 503, newGate(t, pg.Config{DSN: dsn + " host=other.invalid hostaddr=127.0.0.1"}).status("T"))
	g := newGate(t, pg.Config{DSN: dsn})
	assert.Equal(t, 200, g.status("T"))
	assert.Equal(t, 2, db.Sessions(t, "pid IN (SELECT pid FROM pg_stat_ssl WHERE ssl)"))
	revoke(t, db, "T")
	require.NoError(t, g.Poll(t.Context()))
	assert.Equal(t, 401, g.status("T"))

	assert.Equal(t, 401, newGate(t, pg.Config{DSN: dsn + " ssl_max_protocol_version=TLSv1.2"}).status("T"))
	assert.Equal(t, 2, db.Sessions(t, "pid IN (SELECT pid FROM pg_stat_ssl WHERE version = 'TLSv1.2')"))
	server.Set(t, "ssl_max_protocol_version", "TLSv1.2")
	modern := newGate(t, pg.Config{DSN: dsn + " ssl_min_protocol_version=TLSv1.3"})
	assert.Equal(t, 503, modern.status("T"))
	assert.Contains(t, modern.Stats().LastError, "protocol version")
}

func TestThePasswordIsReadAtEveryConnectAndShownNowhere(t *testing.T) {
	db := newDatabase(t)
	t.Setenv("PW", "hunter2-wrong")
	var log testserver.Log
	config := pg.Config{DSN: db.DSN() + " password=hunter2-dsn", User: reader(t, db, "hunter2-right"), PasswordEnv: "PW", Logger: log.Logger()}
	g := newGate(t, config)

	_, _, err := g.Lookup(t.Context(), tokenstore.HashToken("T"))
	assert.Equal(t, tokenstore.ErrUnavailable, err)
	t.Setenv("PW", "hunter2-right")
	g.await(t, "T", 200)
	assert.Contains(t, log.String(), "password authentication failed")

	for _, value := range []any{config, &config, g.Store, g.Stats()} {
		fmt.Fprintf(&log, "%v %+v %#v %s", value, value, value, value)
		log.Logger().Info("text", "value", value)
		slog.New(slog.NewJSONHandler(&log, nil)).Info("JSON", "value", value)
	}
	assert.Contains(t, log.String(), "PasswordEnv:PW")
	assert.NotContains(t, log.String(), "hunter2")
	assert.NotContains(t, log.String(), digits("T"))
}

func TestOtherTablesAreReadThroughTheirIndex(t *testing.T) {
	t.Parallel()
	for _, hashType := range []string{"text", "varchar(64)", "char(64)"} {
		t.Run(hashType, func(t *testing.T) {
			db := testserver.NewDatabase(t)
			db.Exec(t, `CREATE SCHEMA "My Schema"; CREATE TYPE kind AS ENUM ('A');
				CREATE TABLE "My Schema"."To""kens" ("Hash" `+hashType+` PRIMARY KEY, "order" kind, provider varchar, "Until" timestamptz, owner int)`)
			store := newStore(t, pg.Config{
				DSN: db.DSN(), Relation: `My Schema.To"kens`, Listen: `My "Channel"; --`,
				Columns: pg.Columns{Hash: "Hash", Model: "order", Expires: "Until", KeyID: "owner"},
			})
			heard := make(chan tokenstore.Reason, 2)
			store.OnInvalidate(func(inv tokenstore.Invalidation) { heard <- inv.Reason })
			_, found, err := store.Lookup(t.Context(), tokenstore.HashToken("7")) // planned while the table is empty
			require.NoError(t, err)
			assert.False(t, found)

			db.Exec(t, `INSERT INTO "My Schema"."To""kens" SELECT encode(sha256(i::text::bytea), 'hex'), 'A', NULL, 'infinity', i
				FROM generate_series(1, 1000) i; SELECT pg_notify('My "Channel"; --', '')`)
			assert.Equal(t, tokenstore.ReasonNotify, <-heard)
			row, found, err := store.Lookup(t.Context(), tokenstore.HashToken("7"))
			require.NoError(t, err)
			assert.True(t, found)
			assert.Equal(t, tokenstore.Row{Model: "A", KeyID: "7", Expires: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)}, row)

			require.NoError(t, store.Close()) // a session reports its counts when it ends
			const counts = ` FROM pg_stat_user_tables WHERE schemaname = 'My Schema'`
			testserver.Await(t, "the index scans are counted", func() bool { return testserver.Value[int](t, db, "SELECT idx_scan"+counts) >= 2 })
			assert.Zero(t, testserver.Value[int](t, db, "SELECT seq_tup_read"+counts))
		})
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	for want, change := range map[string]func(*pg.Config){
		"Config.DSN is required":      func(c *pg.Config) { c.DSN = " " },
		"Config.DSN: invalid port":    func(c *pg.Config) { c.DSN = "port=x" },
		"Config.Relation is required": func(c *pg.Config) { c.Relation = "schema." },
		"Config.Relation must be":     func(c *pg.Config) { c.Relation = "a.b.c" },
		"Config.Listen is required":   func(c *pg.Config) { c.Listen = "" },
		"Config.Listen has a name of": func(c *pg.Config) { c.Listen = strings.Repeat("x", 64) },
		"Config.Columns.KeyID has":    func(c *pg.Config) { c.Columns.KeyID = "a\x00" },
		"Config.ConnectTimeout":       func(c *pg.Config) { c.ConnectTimeout = -1 },
		"Config.QueryTimeout":         func(c *pg.Config) { c.QueryTimeout = -1 },
		"Config.MaxSilence":           func(c *pg.Config) { c.MaxSilence = 3 },
	} {
		config := pg.Config{DSN: "host=db", Relation: "tokens", Listen: "tokens"}
		change(&config)
		_, err := pg.New(config)
		assert.ErrorContains(t, err, want)
	}
}
