// Package testserver gives tests real servers of their own, PostgreSQL and PgBouncer,
// and a TCP link to them that can be cut or frozen. The servers run from the
// installed binaries, on loopback, and leave nothing behind.
//
// Where a binary is missing, the test is skipped, loudly. With CI or
// TOLLGATE_REQUIRE_SERVERS set, it fails. With -short, no server is started.
package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// Main is the TestMain of a package that uses [NewDatabase]. It stops the shared
// server, and fails the run if a goroutine is left.
func Main(m *testing.M) {
	code := m.Run()
	if shared != nil {
		shared.destroy()
	}
	if code != 0 {
		os.Exit(code)
	}
	if !eventually(func() bool { return goleak.Find() == nil }) { // some may be on their way out
		fmt.Fprintln(os.Stderr, goleak.Find())
		os.Exit(1)
	}
}

// Slow skips, under -short, a test that needs a server or takes seconds.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("not in short mode")
	}
}

var warned sync.Map

// find returns the path of a server's program.
func find(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	candidates, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	slices.Reverse(candidates) // the newest first
	for _, candidate := range append(candidates, name, "/usr/sbin/"+name) {
		if path, err := exec.LookPath(candidate); err == nil && canRunServers {
			return path
		}
	}

	message := name + " is not installed (\"make test\" installs it)"
	if os.Getenv("CI") != "" || os.Getenv("TOLLGATE_REQUIRE_SERVERS") != "" {
		t.Fatal(message)
	}
	if _, again := warned.LoadOrStore(name, true); !again {
		shout("SKIPPING tests: " + message)
	}
	t.Skip(message)
	return ""
}

// shout also writes to the terminal, since go test hides the output of a package
// that passes.
func shout(message string) {
	fmt.Fprintln(os.Stderr, message)
	if tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		fmt.Fprintln(tty, message)
		_ = tty.Close()
	}
}

// Reference returns the path of a file among the reference data, such as
// "perl-data/usage.sqlite", which is kept beside the checkout. Without it the test is
// skipped or, with CI set, fails.
func Reference(t testing.TB, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		path := filepath.Join(dir, "shared", name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	message := "the reference data shared/" + name + " is not beside this checkout"
	if os.Getenv("CI") != "" {
		t.Fatal(message)
	}
	t.Skip(message)
	return ""
}

var (
	portOffset = rand.N(20_000) // keeps test processes apart
	portsTried atomic.Int32
)

// FreePort returns a loopback port on which nothing listens. It is below those that
// the system hands out, and no other call returns it, so it stays free while its server
// starts or restarts.
func FreePort(t testing.TB) (port int) {
	t.Helper()
	Await(t, "a port is free", func() bool {
		port = 12_000 + (portOffset+int(portsTried.Add(1)))%20_000
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil && listener.Close() == nil
	})
	return port
}

// Await waits for a condition that is bound to come true. The limit is there to end
// a test that hangs, not to time anything.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !eventually(condition) {
		t.Fatal("gave up waiting until " + what)
	}
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(90 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Happened reports, without waiting, whether a channel is closed.
func Happened(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
