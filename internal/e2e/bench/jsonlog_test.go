//go:build unix

package bench_test

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
)

var logEvents = flag.Int("log-events", 1_000_000, "events in the larger JSON log; a directory gets a tenth")

// plainEvent has the fields that newEvent sets, and the others that each line has.
type plainEvent struct {
	ID             string    `json:"id"`
	CreatedAt      time.Time `json:"created_at"`
	RequestID      string    `json:"request_id"`
	APIFormat      string    `json:"api_format"`
	Endpoint       string    `json:"endpoint"`
	APIKeyID       string    `json:"api_key_id"`
	Provider       string    `json:"provider"`
	Engine         string    `json:"engine"`
	Model          string    `json:"model"`
	RequestedModel string    `json:"requested_model"`
	NodeID         string    `json:"node_id"`
	RouteURL       string    `json:"route_url"`
	StatusCode     int       `json:"status_code"`
	OK             int       `json:"ok"`
	DurationMS     int64     `json:"duration_ms"`
	InputTokens    int64     `json:"input_tokens"`
	OutputTokens   int64     `json:"output_tokens"`
	TotalTokens    int64     `json:"total_tokens"`
	ToolCalls      int64     `json:"tool_calls"`
	CostInputUSD   float64   `json:"cost_input_usd"`
	CostOutputUSD  float64   `json:"cost_output_usd"`
	CostTotalUSD   float64   `json:"cost_total_usd"`
	ErrorType      string    `json:"error_type"`
	ErrorMessage   string    `json:"error_message"`
	CachedTokens   *int64    `json:"cached_tokens"`
}

// plainLog is what one would write with encoding/json, by Perl's rules.
type plainLog struct {
	jsonlog.Config
	serial atomic.Int64
}

func (p *plainLog) store(e usagestore.Event) {
	id := fmt.Sprintf("%s-%09d", time.Now().UTC().Format("20060102-150405"), p.serial.Add(1))
	line := must(json.Marshal(plainEvent{
		id, e.CreatedAt, e.RequestID, e.APIFormat, e.Endpoint, e.APIKeyID, e.Provider, e.Engine, e.Model, e.RequestedModel, e.NodeID, e.RouteURL,
		e.StatusCode, 1, e.DurationMS, e.InputTokens, e.OutputTokens, e.TotalTokens, e.ToolCalls, e.CostInputUSD, e.CostOutputUSD, e.CostTotalUSD,
		e.ErrorType, e.ErrorMessage, e.CachedTokens,
	}))
	var f *os.File
	if p.Mode == jsonlog.Dir {
		f = must(os.OpenFile(filepath.Join(p.Path, id+".json"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600))
	} else {
		f = must(os.OpenFile(p.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
		check(syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	}
	must(f.Write(append(line, '\n')))
	if !p.DisableFsync {
		check(f.Sync())
	}
	check(f.Close())
	if !p.DisableFsync && p.Mode == jsonlog.Dir {
		dir := must(os.Open(p.Path))
		check(dir.Sync())
		check(dir.Close())
	}
}

func (p *plainLog) each(take func(*plainEvent)) {
	decode := func(text []byte) {
		var e plainEvent
		check(json.Unmarshal(text, &e))
		take(&e)
	}
	if p.Mode == jsonlog.Dir {
		for _, file := range must(os.ReadDir(p.Path)) {
			decode(must(os.ReadFile(filepath.Join(p.Path, file.Name()))))
		}
		return
	}
	f := must(os.Open(p.Path))
	defer f.Close()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		decode(lines.Bytes())
	}
}

func (p *plainLog) report() {
	byKey, byModel := map[string]usagestore.Usage{}, map[string]usagestore.Usage{}
	add := func(u usagestore.Usage, e *plainEvent) usagestore.Usage {
		return usagestore.Usage{Requests: u.Requests + 1, TotalTokens: u.TotalTokens + e.TotalTokens, TotalCostUSD: u.TotalCostUSD + e.CostTotalUSD}
	}
	p.each(func(e *plainEvent) {
		byKey[e.APIKeyID], byModel[e.Model] = add(byKey[e.APIKeyID], e), add(byModel[e.Model], e)
	})
}

// events sorts the whole log in memory.
func (p *plainLog) events() (all []*plainEvent) {
	p.each(func(e *plainEvent) { all = append(all, e) })
	slices.SortStableFunc(all, func(a, b *plainEvent) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all
}

func newLog(b *testing.B, mode jsonlog.Mode, disableFsync bool) (*jsonlog.Store, *plainLog) {
	b.Helper()
	config := jsonlog.Config{Path: filepath.Join(b.TempDir(), "usage"), Mode: mode, DisableFsync: disableFsync}
	store := must(jsonlog.New(config))
	check(store.Prepare(context.Background()))
	b.Cleanup(func() { check(store.Close(context.Background())) })
	return store, &plainLog{Config: config}
}

func BenchmarkJSONLogStore(b *testing.B) {
	for _, c := range []struct {
		mode         jsonlog.Mode
		disableFsync bool
		callers, n   int
		target       float64
	}{
		{jsonlog.File, false, 1, 500, 0.9}, {jsonlog.File, false, 64, 3000, 2}, {jsonlog.File, true, 1, 20_000, 1.5},
		{jsonlog.Dir, false, 1, 300, 0.9}, {jsonlog.Dir, false, 64, 2000, 1}, {jsonlog.Dir, true, 1, 4000, 0.9},
	} {
		store, plain := newLog(b, c.mode, c.disableFsync)
		t := interleave(5,
			func() seconds {
				return perOp(c.n, c.callers, func(i int) { must(store.Store(context.Background(), newEvent(i))) })
			},
			func() seconds { return perOp(c.n, c.callers, func(i int) { plain.store(newEvent(i)) }) })
		work := fmt.Sprintf("`jsonlog` `Store`, %s, %d at once%s", c.mode, c.callers, map[bool]string{true: ", no fsync"}[c.disableFsync])
		compare(work, "`encoding/json`, each by itself", c.target, t[0], t[1])
	}
}

func BenchmarkJSONLogRead(b *testing.B) {
	ctx := context.Background()
	for _, mode := range []jsonlog.Mode{jsonlog.File, jsonlog.Dir} {
		b.Run(string(mode), func(b *testing.B) {
			store, plain := newLog(b, mode, true)
			stored, most := 0, *logEvents
			if mode == jsonlog.Dir {
				most /= 10
			}
			for _, size := range []int{most / 100, most} {
				perOp(size-stored, 2, func(i int) { must(store.Store(ctx, newEvent(i))) })
				rounds := map[bool]int{true: 9, false: 1}[stored == 0]
				stored = size
				of := fmt.Sprintf(", %s, %d events", mode, size)

				t := interleave(rounds,
					func() seconds { return timed(func() { must(store.Report(ctx, usagestore.Filter{})) }) },
					func() seconds { return timed(plain.report) })
				compare("`jsonlog` `Report`"+of, "`encoding/json`", 2, t[0], t[1])

				list := func(filter usagestore.Filter, first func()) {
					for _, err := range store.Events(ctx, filter) {
						check(err)
						first()
						first = func() {}
					}
				}
				t = interleave(rounds,
					func() seconds { return timed(func() { list(usagestore.Filter{}, func() {}) }) },
					func() seconds {
						return timed(func() { list(usagestore.Filter{NewestFirst: true, Limit: 50}, func() {}) })
					},
					func() seconds { return timed(func() { plain.events() }) })
				compare("`jsonlog` `Events`"+of, "sorted in memory", 1, t[0], t[2])
				compare("The newest 50 of them", "the same", 2, t[1], t[2])

				var ours float64
				list(usagestore.Filter{}, func() { ours = liveHeap() })
				all := plain.events()
				row("The heap meanwhile", fmt.Sprintf("%.0f MB", ours/1e6), fmt.Sprintf("the same: %.0f MB", liveHeap()/1e6), "", "≤ 20 MB", ours <= 20e6)
				runtime.KeepAlive(all)
			}
		})
	}
}
