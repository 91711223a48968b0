package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
)

// requiredVersion is the version of tollgate that the modules of metrics require. Their replace
// directives mean nothing to a user, so it must be one that can be tagged.
func requiredVersion(t *testing.T) string {
	t.Helper()
	var versions []string
	for _, dir := range []string{"contrib/prom", "contrib/otel"} {
		match := regexp.MustCompile(modulePath + ` (v\d+\.\d+\.\d+)\n`).FindStringSubmatch(read(t, filepath.Join(program.Root(), dir, "go.mod")))
		require.NotNil(t, match, dir)
		versions = append(versions, match[1])
	}
	require.Equal(t, versions[0], versions[1])
	require.NotEqual(t, "v0.0.0", versions[0])
	return versions[0]
}

func TestMetricsInstalledFromOutside(t *testing.T) {
	version := requiredVersion(t)
	released := publish(t, version, version, ".", "contrib/prom", "contrib/otel")
	get := fmt.Sprintf("go get %[1]s/contrib/prom@%[2]s %[1]s/contrib/otel@%[2]s", modulePath, version)
	replace := "go mod edit"
	for _, dir := range []string{"", "/contrib/prom", "/contrib/otel"} {
		replace += " -replace " + modulePath + dir + "=" + program.Root() + dir
	}
	for _, way := range []struct {
		name, depend string
		env          []string
	}{
		{"module zips", get, released.fromProxy},
		{"a git URL", get, released.fromGit},
		{"a checkout", replace, released.fromProxy},
	} {
		t.Run(way.name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/metrics")))
			// Unlike tidy, get does not fetch what the tests of the dependencies need.
			output := run(t, dir, way.env, "sh", "-c", "go mod init example.com/outside && "+way.depend+" && go get . && go run .")
			assert.Contains(t, output, "observed chat\n")
			assert.Contains(t, output, "tollgate_requests_total 1\n")
			assert.Contains(t, output, "tollgate_meter_events_total 1\n")
			assert.NotRegexp(t, driver, run(t, dir, way.env, "go", "list", "-deps", "."))
		})
	}
}
