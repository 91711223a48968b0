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
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
)

const modulePath = "github.com/tollgate/tollgate"

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s %v: %s", name, args, output)
	return strings.TrimSpace(string(output))
}

// publish returns a module proxy with the working tree as v0.1.0, and a git
// repository with it as v0.2.0.
func publish(t *testing.T) (proxy, repository string) {
	t.Helper()
	proxy, repository = t.TempDir(), filepath.Join(t.TempDir(), "tollgate")
	versions := filepath.Join(proxy, modulePath, "@v")
	require.NoError(t, os.MkdirAll(versions, 0o700))
	for name, content := range map[string]string{
		"list": "v0.1.0\n", "v0.1.0.info": `{"Version":"v0.1.0"}`, "v0.1.0.mod": read(t, filepath.Join(program.Root(), "go.mod")),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(versions, name), []byte(content), 0o600))
	}
	archive, err := os.Create(filepath.Join(versions, "v0.1.0.zip"))
	require.NoError(t, err)
	version := module.Version{Path: modulePath, Version: "v0.1.0"}
	require.NoError(t, zip.CreateFromDir(archive, version, program.Root()))
	require.NoError(t, archive.Close())

	require.NoError(t, zip.Unzip(repository, version, archive.Name()))
	run(t, repository, nil, "sh", "-c", "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test && git tag v0.2.0")
	return proxy, repository
}

func TestInstalledFromOutside(t *testing.T) {
	proxy, repository := publish(t)
	goEnv := func(name string) string { return run(t, "", nil, "go", "env", name) }
	// A module cache of its own keeps these versions out of the real one, which
	// supplies the dependencies.
	common := []string{
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath -buildvcs=false", "GOSUMDB=off", "CGO_ENABLED=0",
		fmt.Sprintf("GOPROXY=file://%s,file://%s/cache/download,%s", proxy, goEnv("GOMODCACHE"), goEnv("GOPROXY")),
	}
	for _, way := range []struct {
		name, version string
		env           []string
	}{
		{"a module zip", "v0.1.0", nil},
		{"a git URL", "v0.2.0", []string{
			"GOPRIVATE=" + modulePath, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
		}},
	} {
		t.Run(way.name, func(t *testing.T) {
			bin := t.TempDir()
			env := append(append([]string{"GOBIN=" + bin}, common...), way.env...)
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
		embedAsTheREADMESays(t, common, "go mod edit -replace "+modulePath+"="+program.Root())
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
	assert.NotRegexp(t, "openai|anthropic|ollama", read(t, filepath.Join(dir, "go.sum")))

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
	const driver = "pgx|sqlite|database/sql"
	assert.Regexp(t, driver, list("./usagestore/dbi"))
	assert.NotRegexp(t, driver, list("./authorizer", "./tokenstore/memory", "./meter", "./usagestore", "./usagestore/spool", "./usagestore/usagetest", "./price"))
	assert.NotContains(t, list("./tokenstore/pg"), "sqlite")
	assert.NotRegexp(t, `(?m)^[a-z]+\.`, strings.ReplaceAll(list("./tokenstore/memory", "./tokenstore/tokenstoretest"), modulePath, "ours"))
}

// Someone who copies an example must be able to build it.
func TestTheExamplesImportNothingInternal(t *testing.T) {
	imports := run(t, program.Root(), nil, "go", "list", "-f", `{{join .Imports "\n"}}`, "./examples/...")
	assert.Contains(t, imports, modulePath+"/meter")
	assert.NotContains(t, imports, "/internal/")
}
