// Package program builds the example programs and runs them as users do.
package program

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore/pg"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// Root returns the directory of the main module.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Build compiles an example, and returns the path of the program.
func Build(t testing.TB, example string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), example)
	cmd := exec.Command("go", "build", "-o", path, "./examples/"+example)
	cmd.Dir = Root()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

// Run runs a program to its end.
func Run(stdin, path string, args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := exec.Command(path, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

// Proxy is a running example proxy.
type Proxy struct {
	URL, OpsURL, Token string
	LoginURL           string // of the dashboard, which the released proxy lacks
	Stdout, Stderr     testserver.Log
	*exec.Cmd

	exited chan struct{}
	err    error
}

var banner = regexp.MustCompile(`(?s)Listening on (\S+), with counters at (\S+)/debug/vars.*Bearer (\S+)'.*?(?:\n(http\S+)\s+)?Ctrl-C`)

// StartProxy starts a proxy on a free port, and returns once it listens.
func StartProxy(t testing.TB, path string, args ...string) *Proxy {
	t.Helper()
	p := &Proxy{Cmd: exec.Command(path, append([]string{"-listen", "127.0.0.1:0"}, args...)...), exited: make(chan struct{})}
	p.Dir, p.Cmd.Stdout, p.Cmd.Stderr, p.SysProcAttr = t.TempDir(), &p.Stdout, &p.Stderr, testserver.DieWithParent()
	require.NoError(t, p.Start())
	go func() {
		p.err = p.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() { _ = p.Stop(os.Kill) })

	testserver.Await(t, "the proxy listens", func() bool {
		select {
		case <-p.exited:
			t.Fatalf("the proxy has exited: %s", &p.Stderr)
		default:
		}
		return banner.MatchString(p.Stdout.String())
	})
	match := banner.FindStringSubmatch(p.Stdout.String())
	p.URL, p.OpsURL, p.Token, p.LoginURL = match[1], match[2], match[3], match[4]
	return p
}

// Stop sends a signal and waits for the proxy to exit.
func (p *Proxy) Stop(signal os.Signal) error {
	_ = p.Process.Signal(signal) // it may be gone
	<-p.exited
	return p.err
}

// Vars are a proxy's counters.
type Vars struct {
	Authorizer authorizer.Stats
	Meter      meter.Stats
	Limits     limit.Stats
	Tokens     pg.Stats
	Usage      dbi.Stats
	Goroutines int
	Memstats   runtime.MemStats
}

// Vars fetches the counters.
func (p *Proxy) Vars(t testing.TB) (vars Vars) {
	t.Helper()
	_, body := Send(t, p.OpsURL+"/debug/vars", "", "")
	require.NoError(t, json.Unmarshal([]byte(body), &vars))
	return vars
}

// Ready asks the readiness endpoint.
func (p *Proxy) Ready(t testing.TB) bool {
	t.Helper()
	status, _ := Send(t, p.OpsURL+"/ready", "", "")
	return status == http.StatusOK
}

// Send makes a POST or, without a body, a GET, on a connection of its own.
func Send(t testing.TB, url, token, body string) (status int, answer string) {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}
