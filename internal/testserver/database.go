package testserver

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Database is where to reach a database: directly, or through a [Link] or PgBouncer.
type Database struct {
	Port      int
	Name      string
	SocketDir string
}

// DSN returns the superuser's DSN, in keywords. It has no TLS, so a Link can read along.
func (db Database) DSN() string {
	return fmt.Sprintf("host=127.0.0.1 port=%d dbname=%s user=postgres sslmode=disable", db.Port, db.Name)
}

// HostList returns a DSN that names several servers.
func HostList(first Database, others ...Database) string {
	hosts, ports := "127.0.0.1", fmt.Sprint(first.Port)
	for _, db := range others {
		hosts, ports = hosts+",127.0.0.1", fmt.Sprint(ports, ",", db.Port)
	}
	return fmt.Sprintf("%s host=%s port=%s", first.DSN(), hosts, ports)
}

// Connect returns a connection that lasts as long as the test.
func (db Database) Connect(t testing.TB) *pgx.Conn {
	t.Helper()
	conn := db.connect(t)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (db Database) connect(t testing.TB) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(context.Background(), db.DSN()+" application_name=test")
	require.NoError(t, err)
	return conn
}

// Exec runs a statement or, without arguments, a script.
func (db Database) Exec(t testing.TB, sql string, args ...any) {
	t.Helper()
	conn := db.connect(t)
	defer conn.Close(context.Background())
	_, err := conn.Exec(context.Background(), sql, args...)
	require.NoError(t, err)
}

// Value returns the one value that a query gives.
func Value[T any](t testing.TB, db Database, sql string, args ...any) (value T) {
	t.Helper()
	conn := db.connect(t)
	defer conn.Close(context.Background())
	require.NoError(t, conn.QueryRow(context.Background(), sql, args...).Scan(&value))
	return value
}

// Lock holds an exclusive lock on a table until the result is called.
func (db Database) Lock(t testing.TB, table string) (release func()) {
	t.Helper()
	conn := db.Connect(t)
	_, err := conn.Exec(context.Background(), "BEGIN; LOCK TABLE "+table)
	require.NoError(t, err)
	return func() { _ = conn.Close(context.Background()) }
}

// EndAbandonedStatements has the server notice, within seconds, that the client of a
// statement has gone. One that hangs up has only a moment to cancel it, which a busy machine may miss.
func (db Database) EndAbandonedStatements(t testing.TB) {
	t.Helper()
	db.Exec(t, "ALTER DATABASE "+db.Name+" SET client_connection_check_interval = '10s'")
}

// Sessions counts the connections that tollgate has to the database and that meet a
// condition on pg_stat_activity.
func (db Database) Sessions(t testing.TB, condition string) int {
	t.Helper()
	return Value[int](t, db, "SELECT count(*) "+ourSessions+condition)
}

// KillSessions ends the connections that Sessions would count.
func (db Database) KillSessions(t testing.TB, condition string) {
	t.Helper()
	db.Exec(t, "SELECT pg_terminate_backend(pid, 90000) "+ourSessions+condition)
}

const ourSessions = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'tollgate' AND "
