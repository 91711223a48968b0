package pgconnect

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func configOf(t *testing.T, options Options) *pgx.ConnConfig {
	t.Helper()
	options.ConnectTimeout = 3 * time.Second
	source, err := New(options)
	require.NoError(t, err, options.DSN)
	config, err := source.Config()
	require.NoError(t, err)
	return config
}

func TestDSNForms(t *testing.T) {
	for _, dsn := range []string{
		`dbi:Pg:host=db;port=6000;dbname='my db';user=u;password='p;w\'d'`,
		`DBI:pg:Host=db; Port = 6000; database="my db";;user=u;password="p;w'd";`,
		"  dbi:Pg(AutoCommit=>1):host=db port=6000 db='my db' user=u password=p\\;w'd\r\n",
		`host=db port=6000 dbname=my\ db user=u password=p;w'd`,
		`postgres://u:p;w'd@db:6000/my%20db`,
		`PostgreSQL://db:6000/my%20db?user=u&password=p%3Bw%27d&keepalives_idle=5&pool_max_conns=2&gssencmode=disable`,
	} {
		c := configOf(t, Options{DSN: dsn})
		assert.Equal(t, []any{"db", uint16(6000), "my db", "u", "p;w'd"}, []any{c.Host, c.Port, c.Database, c.User, c.Password}, dsn)
		assert.Equal(t, map[string]string{"application_name": "tollgate", "client_encoding": "UTF8"}, c.RuntimeParams, dsn)
		assert.Equal(t, 3*time.Second, c.ConnectTimeout)

		c = configOf(t, Options{DSN: dsn, User: "o'ther user+", Password: "own"})
		assert.Equal(t, "o'ther user+ own", c.User+" "+c.Password, dsn)
	}
	assert.Equal(t, 7*time.Second, configOf(t, Options{DSN: "dbi:Pg:host=db;connect_timeout=7"}).ConnectTimeout)
	assert.Equal(t, "v", configOf(t, Options{DSN: "postgres://u:a?b@db/x", User: "v"}).User)
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	for dsn, cause := range map[string]string{
		"host=db password = 'hunter2":                   "never closed",
		"host=db password=my hunter2":                   "not key=value",
		"dbi:Pg:host=db;password=my;hunter2":            "not key=value",
		"host=db;password=hunter2":                      "semicolons",
		"host=db user= password=hunter2":                "part of another value",
		"host=db password = hunter2 port=x":             "invalid port",
		`host=db password='a\' hunter2' sslmode=x`:      "sslmode",
		"host=db password=hunter2 keepalives_idle=x":    "keepalives_idle",
		"host=db password=hunter2 sslcrl=x":             "sslcrl",
		"host=a,b hostaddr=127.0.0.1 password=hunter2":  "hostaddr",
		"postgres://u:my@hunter2@db/x":                  "percent-encoded",
		"postgres://u:a@hunter2?a=b@db/x":               "percent-encoded",
		"postgres://u:12/hunter2@db/x":                  "percent-encoded",
		"postgres://u:hunter2%zz@db/x":                  "URL",
		"postgres://db/x?password=my&hunter2":           "URL",
		"mysql://u:hunter2@db/x":                        "not for PostgreSQL",
		"dbi:mysql:host=db;password=hunter2":            "not for PostgreSQL",
		"host=db password=hunter2 connect_timeout=soon": "connect_timeout",
	} {
		wantRejected(t, dsn, cause)
	}
}

// wantRejected checks that the error of a DSN has its cause, and not the secret hunter2.
func wantRejected(t *testing.T, dsn, cause string) {
	t.Helper()
	_, err := New(Options{DSN: dsn})
	require.ErrorContains(t, err, cause, dsn)
	assert.NotContains(t, fmt.Sprintf("%v %#v", err, err), "hunter2", dsn)
}

func TestKeepalives(t *testing.T) {
	for _, c := range []struct {
		params map[string]string
		want   net.KeepAliveConfig
	}{
		{nil, net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 3}},
		{map[string]string{"keepalives_idle": "5", "keepalives_count": "0"}, net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 10 * time.Second, Count: -1}},
		{map[string]string{"keepalives": "0"}, net.KeepAliveConfig{Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 3}},
	} {
		d, err := newDialer(c.params, time.Second)
		require.NoError(t, err)
		assert.Equal(t, c.want, d.KeepAliveConfig)
	}
}

func TestHostaddrKeepsTheNameForTLS(t *testing.T) {
	c := configOf(t, Options{DSN: "dbi:Pg:host=a.invalid,b.invalid;hostaddr=127.0.0.2,::1;port=1,2;sslmode=verify-full"})
	assert.Equal(t, "a.invalid", c.TLSConfig.ServerName)
	addresses, err := c.LookupFunc(t.Context(), "b.invalid")
	require.NoError(t, err)
	assert.Equal(t, []string{"[::1]:2"}, addresses)

	assert.Equal(t, "127.0.0.2", configOf(t, Options{DSN: "postgres:///x?hostaddr=127.0.0.2"}).Host)
}

func TestPassfileIsSearchedForTheUserAndEveryHost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pgpass")
	require.NoError(t, os.WriteFile(path, []byte("b:*:*:other:wrong\nb:*:*:u:right\n"), 0o600))
	t.Setenv("PGPASSFILE", path)
	assert.Equal(t, "right", configOf(t, Options{DSN: "host=a,b user=other", User: "u"}).Password)
}

func TestDescribe(t *testing.T) {
	t.Setenv("TEST_PASSWORD", "from-env")
	source, err := New(Options{DSN: "host=db password=from-dsn", PasswordEnv: "TEST_PASSWORD"})
	require.NoError(t, err)
	assert.Equal(t, "failed: cause *** *** password = *** {***}", source.Describe(errors.New(
		"failed:\n\tcause\n\tcause\nfrom-env from-dsn password = 'a b' {"+strings.Repeat("aB", 32)+"}")))
}
