// Package install_test uses tollgate as someone outside the repository does.
package install_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
)

const modulePath = "github.com/tollgate/tollgate"

// driver matches the packages of a database driver.
const driver = "pgx|sqlite|database/sql"

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s %v: %s", name, args, output)
	return strings.TrimSpace(string(output))
}

func TestInstalledFromOutside(t *testing.T) {
	released := publish(t, "v0.1.0", "v0.2.0", ".")
	for _, way := range []struct {
		name, version string
		env           []string
	}{
		{"a module zip", "v0.1.0", released.fromProxy},
		{"a git URL", "v0.2.0", released.fromGit},
	} {
		t.Run(way.name, func(t *testing.T) {
			bin := t.TempDir()
			env := append([]string{"GOBIN=" + bin}, way.env...)
			embedAsTheREADMESays(t, env, "go get "+modulePath+"@"+way.version)

			run(t, bin, env, "go", "install", modulePath+"/examples/...@"+way.version)
			p := program.StartProxy(t, filepath.Join(bin, "proxy"))
			status, _ := program.Send(t, p.URL+"/v1/chat/completions", p.Token, `{}`)
			assert.Equal(t, 200, status)
			require.NoError(t, p.Stop(os.Interrupt))
			assert.Regexp(t, `total +1 `, run(t, p.Dir, nil, filepath.Join(bin, "admin"), "report"))
		})
	}
	t.Run("a checkout", func(t *testing.T) {
		embedAsTheREADMESays(t, released.fromProxy, "go mod edit -replace "+modulePath+"="+program.Root())
	})
}

func embedAsTheREADMESays(t *testing.T, env []string, depend string) {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"usage":{"prompt_tokens":5}}`)
	}))
	defer upstream.Close()
	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	code := goBlock.FindStringSubmatch(read(t, filepath.Join(program.Root(), "README.md")))[1]
	require.Regexp(t, `(?s)"127.0.0.1:11434".*"127.0.0.1:8080"`, code)
	code = strings.NewReplacer("127.0.0.1:11434", upstream.Listener.Addr().String(), "127.0.0.1:8080", address).Replace(code)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(code), 0o600))
	run(t, dir, env, "sh", "-c", "go mod init example.com/outside && "+depend+" && go mod tidy && go build -o outside")
	assert.NotRegexp(t, "openai|anthropic|ollama|prometheus|opentelemetry", read(t, filepath.Join(dir, "go.sum")))

	cmd := exec.Command(filepath.Join(dir, "outside"))
	cmd.Dir, cmd.SysProcAttr = dir, testserver.DieWithParent()
	require.NoError(t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	testserver.Await(t, "it listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	status, answer := program.Send(t, "http://"+address+"/v1/chat/completions", "secret", `{"model":"llama3"}`)
	assert.Equal(t, 200, status)
	assert.Contains(t, answer, "prompt_tokens")
	assert.FileExists(t, filepath.Join(dir, "usage.sqlite"))
}

func TestItBuildsWithoutCgoForEachSystem(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		run(t, program.Root(), []string{"CGO_ENABLED=0", "GOOS=" + system}, "go", "build", "-trimpath", "./...")
	}
}

func TestOnlyTheDatabasePackagesLinkADriver(t *testing.T) {
	list := func(packages ...string) string {
		return run(t, program.Root(), nil, "go", append([]string{"list", "-deps", "-f", "{{.ImportPath}}"}, packages...)...)
	}
	assert.Regexp(t, driver, list("./usagestore/dbi"))
	assert.NotRegexp(t, driver, list(
		"./authorizer", "./tokenstore/memory", "./meter", "./price", "./limit", "./dashboard", "./contrib/sample", "./contrib/stats",
		"./usagestore", "./usagestore/jsonlog", "./usagestore/spool", "./usagestore/usagetest",
	))
	assert.NotContains(t, list("./tokenstore/pg", "./contrib/stats/pgstats"), "sqlite")
	assert.NotRegexp(t, `(?m)^[a-z]+\.`, strings.ReplaceAll(list("./tokenstore/memory", "./tokenstore/tokenstoretest"), modulePath, "ours"))
}

// Someone who copies an example must be able to build it.
func TestTheExamplesImportNothingInternal(t *testing.T) {
	imports := run(t, program.Root(), nil, "go", "list", "-f", `{{join .Imports "\n"}}`, "./examples/...")
	assert.Contains(t, imports, modulePath+"/meter")
	assert.NotContains(t, imports, "/internal/")
}
