//go:build unix

package jsonlog_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

func object(requestID string) string {
	return `{"created_at":"2020-10-01T12:00:00Z","request_id":"` + requestID + `"}`
}

func writeLog(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "usage.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestLinesAsEditorsAndCrashesLeaveThem(t *testing.T) {
	a, b := object("a"), object("b")
	for name, c := range map[string]struct{ text, warning string }{
		"no last newline":     {a + "\n" + b, ""},
		"Windows":             {"\ufeff" + a + "\r\n\r\n \t\r\n" + b + "\r\n", ""},
		"carriage returns":    {a + "\r" + b + "\r", ""},
		"NULs":                {a + "\n\x00\x00\x00" + b + "\n\x00\x00", ""},
		"two on a line":       {"\ufeff" + a + b + "\n", ""},
		"dated by the id":     {a + "\n" + `{"id": "20201001-120001-5","request_id":"b","more":{"model":"m"}}`, ""},
		"a torn last line":    {a + "\n" + b + "\n" + a[:30], "line 3: not one whole"},
		"appended to a torn":  {a + "\n" + a[:30] + b + "\n", "line 2: "},
		"torn after a colon":  {a + "\n" + a[:14] + b + "\n", "line 2: "},
		"text":                {"\nusage\n" + a + "\n" + b + "\n", "line 2: not one whole"},
		"an event in a text":  {a + "\n" + b + "\n" + fmt.Sprintf(`{"error_message":%q`, a), "line 3: not one whole"},
		"a wrong type":        {a + "\n" + `{"total_tokens":"many"}` + "\n" + b, "line 2: the value of total_tokens"},
		"no time":             {`{"model":"m","created_at":null}` + "\n" + a + "\n" + b, "line 1: it has no created_at"},
		"a line without end":  {a + "\n" + object(strings.Repeat("x", 5<<20)) + "\n" + b, "line 2: longer than 4 MiB"},
		"after many blank":    {a + strings.Repeat("\n", 3000) + "x\n" + b, "line 3001: "},
		"a line over a batch": {a + "\n" + b[:len(b)-1] + strings.Repeat(" ", 1<<20) + "}\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var log testserver.Log
			store := open(t, jsonlog.Config{Path: writeLog(t, c.text), Logger: log.Logger()})
			assert.Equal(t, []string{"a", "b"}, requestIDs(t, store))
			add(t, store, "c")
			assert.Equal(t, []string{"a", "b", "c"}, requestIDs(t, store))

			unreadable := min(len(c.warning), 1)
			assert.Equal(t, jsonlog.Stats{Written: 1, Readable: 3, Unreadable: int64(unreadable)}, store.Stats())
			assert.Equal(t, unreadable, log.Count("WARN"), "two reads warn once")
			assert.Contains(t, log.String(), c.warning)
		})
	}
}

func TestATornLineIsEndedBeforeTheNext(t *testing.T) {
	path := writeLog(t, `{"model":`)
	add(t, open(t, jsonlog.Config{Path: path}), "a")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Regexp(t, `^\{"model":\n\{"created_at.*\}\n$`, string(text))
}

func TestFilesAsEditorsAndCrashesLeaveThem(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"1.json": object("a") + "\n", "2.json": "\ufeff" + strings.ReplaceAll(object("b"), ",", ",\r\n  "), "linked": object("c"),
		"half.json": object("x")[:30], "abandoned.json": "", "being-written.json": "", "long.json": object(strings.Repeat("x", 5<<20)),
		".hidden.json": object("x"), "1.json~": object("x"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	require.NoError(t, os.Chtimes(dir+"/abandoned.json", time.Time{}, time.Now().Add(-time.Hour)))
	require.NoError(t, os.Chtimes(dir+"/being-written.json", time.Time{}, time.Now().Add(time.Hour)))
	require.NoError(t, os.Mkdir(dir+"/archive.json", 0o700))
	require.NoError(t, os.Symlink("linked", dir+"/3.json"))
	require.NoError(t, os.Symlink("removed", dir+"/4.json"))

	var log testserver.Log
	store := open(t, jsonlog.Config{Path: dir, Logger: log.Logger()})
	assert.Equal(t, []string{"a", "b", "c"}, requestIDs(t, store))
	assert.Equal(t, jsonlog.Stats{Readable: 3, Unreadable: 3}, store.Stats())
	assert.Contains(t, log.String(), `count=3 first="abandoned.json: `)

	require.NoError(t, os.Symlink("5.json", dir+"/5.json"))
	_, err := store.Report(t.Context(), usagestore.Filter{})
	assert.ErrorContains(t, err, "5.json", "a file that cannot be opened may be an event")
}

func TestReadsAgreeWithAStoreInMemory(t *testing.T) {
	inBothModes(t, func(t *testing.T, path string) {
		random := rand.New(rand.NewPCG(3, 4))
		store, model := open(t, jsonlog.Config{Path: path, DisableFsync: true}), usagetest.New()
		for i := range 1500 {
			e := usagestore.Event{
				CreatedAt: time.Unix(random.Int64N(200)-100, 0), RequestID: fmt.Sprint(i), APIKeyID: fmt.Sprint("k", random.IntN(20)), CostTotalUSD: random.Float64(),
			}
			for _, s := range []usagestore.UsageStore{store, model} {
				_, err := s.Store(t.Context(), e)
				require.NoError(t, err)
			}
		}
		for _, filter := range []usagestore.Filter{
			{}, {NewestFirst: true}, {APIKeyID: "k7"}, {NewestFirst: true, Offset: 200, Limit: 300}, {Offset: 1400, Limit: math.MaxInt},
		} {
			assert.Equal(t, events(t, model, filter), events(t, store, filter), "%+v", filter)
		}
	})
}

func TestAListingThatIsRotatedAway(t *testing.T) {
	lines := strings.Repeat(object("a")+"\n", 5000)
	for name, c := range map[string]struct {
		rotate func(path string) error
		fails  bool
	}{
		"renamed":   {func(path string) error { return os.Rename(path, path+".1") }, false},
		"truncated": {func(path string) error { return os.Truncate(path, 0) }, true},
		"grown again": {func(path string) error {
			return os.WriteFile(path, []byte(strings.ReplaceAll(lines, `"a"`, `"b"`)), 0o600)
		}, true},
	} {
		path, listed := writeLog(t, lines), 0
		var failure error
		for e, err := range open(t, jsonlog.Config{Path: path}).Events(t.Context(), usagestore.Filter{}) {
			if failure = err; err != nil {
				break
			}
			require.Equal(t, "a", e.RequestID, name)
			if listed++; listed == 1 {
				require.NoError(t, c.rotate(path))
			}
		}
		assert.Equal(t, c.fails, listed < 5000, name)
		if c.fails {
			assert.ErrorContains(t, failure, "truncated while it was being read", name)
		}
	}
}

func TestALongListingHoldsNoEvents(t *testing.T) {
	testserver.Slow(t)
	const count = 140_000 // more than are sorted in memory
	var text bytes.Buffer
	for i := range count {
		fmt.Fprintf(&text, `{"created_at":%q,"pages":%d}`+"\n", time.Unix(int64((count-1-i)/2), 0).UTC().Format(time.RFC3339), i)
	}
	store := open(t, jsonlog.Config{Path: writeLog(t, text.String())})
	text = bytes.Buffer{}

	listed := 0
	for e, err := range store.Events(t.Context(), usagestore.Filter{}) {
		if want := int64(count-1-listed) ^ 1; err != nil || *e.Pages != want {
			require.Fail(t, "out of order", "event %d: %v", listed, err)
		}
		if listed++; listed == 1 {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			assert.Less(t, memory.HeapAlloc, uint64(20<<20), "the events would take 70 MB")
		}
	}
	assert.Equal(t, count, listed)
}
