package prom_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	program, err := exec.LookPath("promtool")
	if err != nil {
		program, err = exec.LookPath("../../.bin/promtool")
	}
	if err != nil && os.Getenv("TOLLGATE_REQUIRE_SERVERS") == "" {
		t.Skip("promtool is missing; `make tools` installs it")
	}
	require.NoError(t, err)
	output, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestTheRulesAreValid(t *testing.T) { promtool(t, "check", "rules", "--lint-fatal", "alerts.yml") }

func TestEachAlertFiresAndStaysQuiet(t *testing.T) {
	const tests = "testdata/alerts_test.yml"
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, read(t, tests), `alertname="`+alert[1]+`"`)
		assert.Contains(t, read(t, "../../docs/metrics.md"), "`"+alert[1]+"`")
	}
	promtool(t, "test", "rules", tests)
}

func TestRulesAndDocsNameOnlyWhatIsExported(t *testing.T) {
	p := newProxy(t)
	p.post(t, `{"model":"A","stream":true}`)
	exported := map[string]bool{}
	for series := range scrape(t, p.registry) {
		exported[series], exported[metricName.FindString(series)] = true, true
	}
	selector := regexp.MustCompile(metricName.String() + `(\{reason="\w+"\})?`)
	for _, path := range []string{"alerts.yml", "../../docs/metrics.md"} {
		names := selector.FindAllString(read(t, path), -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			assert.True(t, exported[name] || exported[name+"_bucket"], "%s names %s", path, name)
		}
	}
}

var metricName = regexp.MustCompile(`tollgate_\w+`)
