package stats_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/contrib/stats/dbistats"
	"github.com/tollgate/tollgate/contrib/stats/pgstats"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore/pg"
	"github.com/tollgate/tollgate/usagestore/dbi"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
)

func TestTheDocsListEveryMetric(t *testing.T) {
	page, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(t, err)
	for name, source := range map[string]stats.Source{
		"stats.Authorizer":    stats.Authorizer(new(authorizer.Authorizer)),
		"stats.Meter":         stats.Meter(new(meter.Meter)),
		"stats.Limiter":       stats.Limiter(new(limit.Limiter)),
		"stats.JSONLog":       stats.JSONLog(new(jsonlog.Store)),
		"pgstats.TokenStore":  pgstats.TokenStore(new(pg.Store)),
		"dbistats.UsageStore": dbistats.UsageStore(new(dbi.Store)),
	} {
		row := regexp.MustCompile(`\| ` + name + ` \| (.*) \| (.*) \| (.*) \|`).FindStringSubmatch(strings.ReplaceAll(string(page), "`", ""))
		require.NotNil(t, row, name)
		listed := map[stats.Kind][]string{}
		for _, metric := range source.Metrics {
			entry := strings.TrimPrefix(metric.Name, row[1])
			if metric.Label != "" {
				entry += " by " + metric.Label
			}
			listed[metric.Kind] = append(listed[metric.Kind], entry)
		}
		assert.ElementsMatch(t, strings.Split(row[2], ", "), listed[stats.Counter], name)
		assert.ElementsMatch(t, strings.Split(row[3], ", "), listed[stats.Gauge], name)
	}
}
