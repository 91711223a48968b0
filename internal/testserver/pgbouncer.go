package testserver

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

// NewPgBouncer puts a PgBouncer with the pool mode "session" or "transaction", and
// otherwise its defaults, in front of db.
func NewPgBouncer(t testing.TB, db Database, mode string) Database {
	t.Helper()
	find(t, "pgbouncer")
	w, pooled := newWorkspace(t), Database{Port: FreePort(t), Name: db.Name}
	t.Cleanup(func() { _ = os.RemoveAll(w.dir) })

	w.write(t, "users.txt", `"postgres" ""`+"\n")
	w.write(t, "pgbouncer.ini", fmt.Sprintf(`[databases]
%s = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = %s
`, db.Name, db.Port, pooled.Port, mode))
	process := w.start(t, func() bool { return answers(pooled) }, "pgbouncer", "pgbouncer.ini")
	t.Cleanup(func() { process.stop(syscall.SIGKILL) })
	return pooled
}
