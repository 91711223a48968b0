package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// workspace is a temporary directory that belongs to the account of the servers.
type workspace struct{ dir string }

func newWorkspace(t testing.TB) workspace {
	t.Helper()
	// Not t.TempDir: its path is too long for a socket, and closed to other accounts.
	dir, err := os.MkdirTemp("/tmp", "tollgate-") //nolint:usetesting // see above
	require.NoError(t, err)
	require.NoError(t, giveToServers(dir))
	return workspace{dir}
}

func (w workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w workspace) write(t testing.TB, name, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(w.path(name), []byte(content), 0o600))
	require.NoError(t, giveToServers(w.path(name)))
}

func (w workspace) command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(find(t, program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = w.dir, []string{"LC_ALL=C"}, serverAttributes()
	return cmd
}

func (w workspace) run(t testing.TB, program string, args ...string) {
	t.Helper()
	output, err := w.command(t, program, args...).CombinedOutput()
	require.NoError(t, err, "%s: %s", program, output)
}

// process is a running server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// start runs a server, and returns once it is ready.
func (w workspace) start(t testing.TB, ready func() bool, program string, args ...string) *process {
	t.Helper()
	log, err := os.OpenFile(w.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer log.Close()

	p := &process{w.command(t, program, args...), make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	Await(t, program+" is ready", func() bool {
		select {
		case <-p.exited:
			output, _ := os.ReadFile(w.path("log"))
			t.Fatalf("%s has exited:\n%s", program, output)
		default:
		}
		return ready()
	})
	return p
}

func (p *process) stop(signal os.Signal) {
	if p != nil {
		_ = p.cmd.Process.Signal(signal) // it may be gone
		<-p.exited
	}
}
