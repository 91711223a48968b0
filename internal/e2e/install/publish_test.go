package install_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/tollgate/tollgate/internal/e2e/program"
)

// release is the working tree as a user can get it. Its fields are the environments for the go
// command.
type release struct {
	fromProxy []string // which has it as module zips
	fromGit   []string // which has it under tags
}

// publish releases the modules in the given directories, of which the root comes first, under
// one version in a module proxy and under one in a git repository.
func publish(t *testing.T, inProxy, inGit string, dirs ...string) release {
	t.Helper()
	proxy, repository := t.TempDir(), filepath.Join(t.TempDir(), "tollgate")
	script := "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test"
	for _, dir := range dirs {
		version := module.Version{Path: path.Join(modulePath, dir), Version: inProxy}
		archive := upload(t, proxy, version, filepath.Join(program.Root(), dir))
		require.NoError(t, zip.Unzip(filepath.Join(repository, dir), version, archive))
		script += " && git tag " + path.Join(dir, inGit)
	}
	run(t, repository, nil, "sh", "-c", script)

	goEnv := func(name string) string { return run(t, "", nil, "go", "env", name) }
	// A module cache of its own keeps these versions out of the real one, which
	// supplies the dependencies.
	common := func() []string {
		return []string{
			"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath -buildvcs=false", "GOSUMDB=off", "CGO_ENABLED=0",
			fmt.Sprintf("GOPROXY=file://%s,file://%s/cache/download,%s", proxy, goEnv("GOMODCACHE"), goEnv("GOPROXY")),
		}
	}
	fromProxy := common()
	base := fromProxy
	if inGit == inProxy { // else git would not be asked
		base = common()
	}
	return release{fromProxy, slices.Concat(base, []string{
		"GOPRIVATE=" + modulePath, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
	})}
}

// upload puts the module in dir in a proxy, and returns the path of its zip.
func upload(t *testing.T, proxy string, version module.Version, dir string) string {
	t.Helper()
	versions, v := filepath.Join(proxy, version.Path, "@v"), version.Version
	require.NoError(t, os.MkdirAll(versions, 0o700))
	for name, content := range map[string]string{
		"list": v + "\n", v + ".info": `{"Version":"` + v + `"}`, v + ".mod": read(t, filepath.Join(dir, "go.mod")),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(versions, name), []byte(content), 0o600))
	}
	archive, err := os.Create(filepath.Join(versions, v+".zip"))
	require.NoError(t, err)
	require.NoError(t, zip.Create(archive, version, sources(t, dir)))
	require.NoError(t, archive.Close())
	return archive.Name()
}

// sources returns the files of the module in dir, without the large tools that make installs.
// In a linked worktree .git is a file, and a copy of it would have git change the real repository.
func sources(t *testing.T, dir string) (files []zip.File) {
	t.Helper()
	checked, err := zip.CheckDir(dir)
	require.NoError(t, err)
	for _, file := range checked.Valid {
		name, err := filepath.Rel(dir, file)
		require.NoError(t, err)
		if name = filepath.ToSlash(name); name != ".git" && !strings.HasPrefix(name, ".bin/") {
			files = append(files, source{name, file})
		}
	}
	return files
}

// source implements [zip.File].
type source struct{ name, file string }

func (s source) Path() string                 { return s.name }
func (s source) Lstat() (fs.FileInfo, error)  { return os.Lstat(s.file) }
func (s source) Open() (io.ReadCloser, error) { return os.Open(s.file) }
