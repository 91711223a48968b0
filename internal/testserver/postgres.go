package testserver

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// Postgres is a PostgreSQL server. The role postgres needs no password, and any
// other role needs one over TCP.
type Postgres struct {
	Port int

	workspace
	settings []string
	process  *process
}

const hba = `local all all trust
host all postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
host replication postgres 127.0.0.1/32 trust
`

// NewPostgres starts a server for one test. Settings look like "fsync=on"; that one
// is off unless it is asked for, as only a crash of the machine could tell.
func NewPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	p := newPostgres(t, settings)
	t.Cleanup(p.destroy)
	p.initialize(t)
	return p
}

func newPostgres(t testing.TB, settings []string) *Postgres {
	t.Helper()
	find(t, "initdb")
	return &Postgres{Port: FreePort(t), workspace: newWorkspace(t), settings: settings}
}

func (p *Postgres) initialize(t testing.TB) {
	t.Helper()
	p.run(t, "initdb", "--no-sync", "--username=postgres", "--encoding=UTF8", "--locale=C", "--auth=trust", "data")
	p.write(t, "data/pg_hba.conf", hba)
	p.Start(t)
}

// NewStandby starts a streaming standby, whose name is "standby".
func (p *Postgres) NewStandby(t testing.TB) *Postgres {
	t.Helper()
	standby := newPostgres(t, p.settings)
	t.Cleanup(standby.destroy)
	standby.run(t, "pg_basebackup", "--no-sync", "--checkpoint=fast", "--write-recovery-conf", "--pgdata=data",
		"--dbname="+p.Database("postgres").DSN()+" application_name=standby")
	standby.Start(t)
	return standby
}

// Start starts a server that is stopped.
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	args := []string{"-D", "data", "-p", strconv.Itoa(p.Port), "-k", p.dir, "-h", "127.0.0.1", "-c", "fsync=off", "-c", "max_connections=300"}
	for _, setting := range p.settings {
		args = append(args, "-c", setting)
	}
	p.process = p.start(t, func() bool { return answers(p.Database("postgres")) }, "postgres", args...)
}

func answers(db Database) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	conn, err := pgconn.Connect(ctx, db.DSN())
	return err == nil && conn.Close(ctx) == nil
}

// Stop shuts the server down in good order.
func (p *Postgres) Stop() { p.process.stop(syscall.SIGINT) }

// Crash stops the server at once. It has to recover when it starts again.
func (p *Postgres) Crash() { p.process.stop(syscall.SIGQUIT) }

func (p *Postgres) destroy() {
	p.Crash()
	_ = os.RemoveAll(p.dir)
}

// Promote makes a standby the primary.
func (p *Postgres) Promote(t testing.TB) {
	t.Helper()
	require.True(t, Value[bool](t, p.Database("postgres"), "SELECT pg_promote()"))
}

// Set changes a setting for all sessions, and returns once new ones have it.
func (p *Postgres) Set(t testing.TB, name, value string) {
	t.Helper()
	db := p.Database("postgres")
	db.Exec(t, fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	db.Exec(t, "SELECT pg_reload_conf()")
	Await(t, name+" is set", func() bool { return Value[string](t, db, "SHOW "+name) == value })
	if name == "synchronous_standby_names" { // no commit waits until the checkpointer has read it
		db.Exec(t, "CHECKPOINT")
	}
}

// WriteFile puts a file into the server's data directory.
func (p *Postgres) WriteFile(t testing.TB, name, content string) {
	t.Helper()
	p.write(t, "data/"+name, content)
}

// Database returns the address of one of the server's databases.
func (p *Postgres) Database(name string) Database {
	return Database{Port: p.Port, Name: name, SocketDir: p.dir}
}

var (
	sharedMu  sync.Mutex
	shared    *Postgres
	databases atomic.Int64
)

// NewDatabase returns an empty database on a server that the package's tests share.
// The package's TestMain must be [Main].
func NewDatabase(t testing.TB) Database {
	t.Helper()
	server := sharedServer(t)
	name := fmt.Sprint("test_", databases.Add(1))
	server.Database("postgres").Exec(t, "CREATE DATABASE "+name)
	return server.Database(name)
}

func sharedServer(t testing.TB) *Postgres {
	t.Helper()
	sharedMu.Lock()
	defer sharedMu.Unlock()
	if shared == nil {
		// Far from UTC, so that a time without a zone gives itself away.
		shared = newPostgres(t, []string{"timezone=America/St_Johns"})
		shared.initialize(t)
	}
	return shared
}
