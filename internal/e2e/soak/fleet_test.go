//go:build linux

package soak_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/sql"
)

type fleet struct {
	*testing.T
	primary  atomic.Pointer[testserver.Postgres]
	standby  *testserver.Postgres // nil once it is promoted
	upstream *httptest.Server
	model    *model
	stops    map[*program.Proxy]stop
	client   *http.Client
	binary   string
	nodes    [3]*node
	limits   []limit.Limit
	teams    int
}

// stop is the end of a proxy's process.
type stop struct {
	signal os.Signal
	// billedUntil is a time up to which all that the process has done must be billed.
	billedUntil time.Time
}

// node is a proxy, with links of its own to both servers.
type node struct {
	proxy atomic.Pointer[program.Proxy]
	links [2]*testserver.Link
	data  string // its directory
	args  []string
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	primary := testserver.NewPostgres(t, "fsync=on", "wal_keep_size=1GB", "wal_retrieve_retry_interval=200ms")
	primary.Database("postgres").Exec(t, sql.Tokens)
	f := &fleet{
		T: t, standby: primary.NewStandby(t), model: newModel(), binary: program.Build(t, "proxy"),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: time.Minute},
	}
	f.stops = map[*program.Proxy]stop{}
	f.upstream = httptest.NewServer(f.model)
	t.Cleanup(f.upstream.Close)
	f.primary.Store(primary)
	f.setLimits()
	primary.Set(t, "synchronous_standby_names", "standby")
	pricesFile := filepath.Join(t.TempDir(), "prices.txt")
	require.NoError(t, os.WriteFile(pricesFile, []byte(prices), 0o600))

	for i := range f.nodes {
		n := &node{links: [2]*testserver.Link{
			testserver.NewLink(t, primary.Database("postgres")), testserver.NewLink(t, f.standby.Database("postgres")),
		}}
		n.data = t.TempDir()
		dsn := testserver.HostList(n.links[0].Database, n.links[1].Database)
		n.args = []string{"-token-dsn", dsn, "-usage-dsn", dsn, "-upstream", f.upstream.URL, "-data", n.data, "-grace", "200ms", "-prices", pricesFile}
		n.proxy.Store(program.StartProxy(t, f.binary, n.args...))
		f.nodes[i] = n
	}
	return f
}

func (f *fleet) await(what string, condition func(program.Vars) bool) {
	f.Helper()
	for _, n := range f.nodes {
		testserver.Await(f, what, func() bool {
			time.Sleep(20 * time.Millisecond)
			return condition(n.proxy.Load().Vars(f))
		})
	}
}

// awaitCalm is for when the traffic has stopped.
func (f *fleet) awaitCalm() {
	f.Helper()
	f.await("the spool has drained", func(v program.Vars) bool {
		return v.Tokens.Available && v.Usage.Up && v.Usage.Queued == 0 && v.Usage.SpoolFiles == 0 && v.Limits.Up && v.Limits.Holds == 0
	})
	f.client.CloseIdleConnections()
	f.upstream.CloseClientConnections()
	time.Sleep(time.Second) // for the proxies to notice
}

type resources struct {
	goroutines, descriptors int
	heapGoal                uint64 // twice the live heap, as of the last collection
}

func (f *fleet) resources() (all []resources) {
	for _, n := range f.nodes {
		proxy := n.proxy.Load()
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", proxy.Process.Pid))
		require.NoError(f, err)
		vars := proxy.Vars(f)
		all = append(all, resources{vars.Goroutines, len(descriptors), vars.Memstats.NextGC})
	}
	return all
}

func (f *fleet) checkResources(before []resources) {
	for i, n := range f.nodes {
		f.Logf("proxy %d: %+v before, %+v after", i, before[i], f.resources()[i])
		testserver.Await(f, fmt.Sprint("proxy ", i, " has given back what it took"), func() bool {
			const slack = 4 // the pool may have grown
			was, now := before[i], f.resources()[i]
			return now.goroutines <= was.goroutines+slack && now.descriptors <= was.descriptors+slack && now.heapGoal <= was.heapGoal+16<<20
		})
		assert.Zero(f, n.proxy.Load().Vars(f).Usage.Lost)
	}
}
