//go:build unix

package jsonlog_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

func TestMain(m *testing.M) {
	if path := os.Getenv(childVariable); path != "" {
		storeUntilKilled(path)
	}
	testserver.Main(m)
}

func open(t *testing.T, config jsonlog.Config) *jsonlog.Store {
	t.Helper()
	store, err := jsonlog.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close(context.Background())) })
	return store
}

// inBothModes gives test a path that does not exist yet.
func inBothModes(t *testing.T, test func(t *testing.T, path string)) {
	t.Helper()
	t.Run("file", func(t *testing.T) { test(t, t.TempDir()+"/logs/usage.jsonl") })
	t.Run("dir", func(t *testing.T) { test(t, t.TempDir()+"/logs/usage/") })
}

func add(t *testing.T, store *jsonlog.Store, requestIDs ...string) {
	t.Helper()
	for _, id := range requestIDs {
		_, err := store.Store(t.Context(), usagestore.Event{RequestID: id})
		assert.NoError(t, err)
	}
}

func events(t *testing.T, store usagestore.Reader, filter usagestore.Filter) (all []usagestore.Event) {
	t.Helper()
	for e, err := range store.Events(t.Context(), filter) {
		require.NoError(t, err)
		all = append(all, e)
	}
	return all
}

func requestIDs(t *testing.T, store *jsonlog.Store) (ids []string) {
	t.Helper()
	for _, e := range events(t, store, usagestore.Filter{}) {
		ids = append(ids, e.RequestID)
	}
	return ids
}

func TestConformance(t *testing.T) {
	for _, mode := range []jsonlog.Mode{jsonlog.File, jsonlog.Dir} {
		t.Run(string(mode), func(t *testing.T) {
			usagetest.Run(t, func(t *testing.T) usagestore.UsageStore {
				return open(t, jsonlog.Config{Path: filepath.Join(t.TempDir(), "usage"), Mode: mode})
			})
		})
	}
}

func TestAWrongConfigIsNamed(t *testing.T) {
	for want, config := range map[string]jsonlog.Config{
		"Path is required":        {Path: " "},
		`Mode is "lines"`:         {Path: "usage", Mode: "lines"},
		"ends in a slash":         {Path: "usage/", Mode: jsonlog.File},
		"LockTimeout is negative": {Path: "usage", LockTimeout: -1},
	} {
		_, err := jsonlog.New(config)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheModeFollowsThePath(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(root+"/there", 0o700))
	for config, isDir := range map[jsonlog.Config]bool{
		{Path: root + "/there"}: true, {Path: root + "/slash/"}: true, {Path: root + "/named", Mode: " DIR"}: true, {Path: root + "/plain"}: false,
	} {
		require.NoError(t, open(t, config).Prepare(t.Context()))
		names, err := os.ReadDir(config.Path)
		assert.Equal(t, isDir, err == nil, config.Path)
		assert.Empty(t, names)
	}
}

func TestAPathThatIsNoLogIsAnOutage(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.WriteFile(root+"/file", nil, 0o600))
	require.NoError(t, syscall.Mkfifo(root+"/pipe", 0o600))
	for _, config := range []jsonlog.Config{{Path: root, Mode: jsonlog.File}, {Path: root + "/file/"}, {Path: root + "/file/usage.jsonl"}, {Path: root + "/pipe"}} {
		store := open(t, config)
		assert.ErrorIs(t, store.Prepare(t.Context()), usagestore.ErrUnavailable, config.Path)
		result, err := store.Store(t.Context(), usagestore.Event{RequestID: "a"})
		assert.ErrorIs(t, err, usagestore.ErrUnavailable, config.Path)
		assert.Equal(t, "a", result.RequestID)
		_, err = store.Report(t.Context(), usagestore.Filter{})
		assert.ErrorIs(t, err, usagestore.ErrUnavailable, config.Path)
		assert.Equal(t, jsonlog.Stats{Failed: 1}, store.Stats())
	}
}

func TestReadingCreatesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, path string) {
		assert.Empty(t, requestIDs(t, open(t, jsonlog.Config{Path: path})))
		assert.NoDirExists(t, filepath.Dir(filepath.Clean(path)))
	})
}

func TestFilesArePrivateUnlessTheirDirectoryIsShared(t *testing.T) {
	modeOf := func(pattern string) fs.FileMode {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.Len(t, paths, 1)
		info, err := os.Stat(paths[0])
		require.NoError(t, err)
		return info.Mode().Perm()
	}
	private, shared := t.TempDir()+"/new", t.TempDir()
	require.NoError(t, os.Chmod(shared, 0o770))
	require.NoError(t, os.WriteFile(shared+"/old.log", nil, 0o600))
	for _, path := range []string{private + "/", private + "/usage.jsonl", shared, shared + "/usage.jsonl", shared + "/old.log"} {
		add(t, open(t, jsonlog.Config{Path: path}), "a")
	}
	for pattern, want := range map[string]fs.FileMode{
		private: 0o700, private + "/*.json": 0o600, private + "/*.jsonl": 0o600, shared + "/*.json": 0o660, shared + "/*.jsonl": 0o660, shared + "/old.log": 0o600,
	} {
		assert.Equal(t, want, modeOf(pattern), pattern)
	}
}

func TestRotation(t *testing.T) {
	for name, rotate := range map[string]func(path string) error{
		"rename": func(path string) error { return os.Rename(path, path+".1") },
		"rename and create": func(path string) error {
			return errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, nil, 0o600))
		},
		"copy and truncate": func(path string) error {
			text, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path+".1", text, 0o600), os.Truncate(path, 0))
		},
	} {
		path := t.TempDir() + "/usage.jsonl"
		store := open(t, jsonlog.Config{Path: path})
		add(t, store, "a", "b")
		require.NoError(t, rotate(path))
		add(t, store, "c")
		assert.Equal(t, []string{"c"}, requestIDs(t, store), name)
		assert.Equal(t, jsonlog.Stats{Written: 3, Readable: 1}, store.Stats(), name)
		assert.Equal(t, []string{"a", "b"}, requestIDs(t, open(t, jsonlog.Config{Path: path + ".1"})), name)
	}
}

func TestALogThatIsRemovedIsMadeAgain(t *testing.T) {
	inBothModes(t, func(t *testing.T, path string) {
		store := open(t, jsonlog.Config{Path: path})
		add(t, store, "a")
		require.NoError(t, os.RemoveAll(filepath.Dir(filepath.Clean(path))))
		add(t, store, "b")
		assert.Equal(t, []string{"b"}, requestIDs(t, store))
	})
}

func TestAFullDiskLeavesNoPartOfAnEvent(t *testing.T) {
	// The limit on the size of files would hit those of "go test" too, so it gets a process of its own.
	if os.Getenv("TOLLGATE_TEST_ALONE") == "" {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "TOLLGATE_TEST_ALONE=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "--- PASS: "+t.Name()+"/dir")
		return
	}
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	inBothModes(t, func(t *testing.T, path string) {
		store := open(t, jsonlog.Config{Path: path})
		add(t, store, "before")
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2000, Max: limit.Max}))
		_, err := store.Store(t.Context(), usagestore.Event{ErrorMessage: string(make([]byte, 1000))})
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		require.ErrorIs(t, err, usagestore.ErrUnavailable)
		require.ErrorIs(t, err, syscall.EFBIG)

		add(t, store, "after")
		assert.Equal(t, []string{"before", "after"}, requestIDs(t, store))
		assert.Equal(t, jsonlog.Stats{Written: 2, Failed: 1, Readable: 2}, store.Stats())
	})
}

// holdLock takes the file's lock as another process would. Closing the result gives it up.
func holdLock(t *testing.T, path string) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	return f
}

func TestWritesReadsAndCloseWaitForALineThatIsBeingWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := t.TempDir() + "/usage.jsonl"
		writer, reader, other := open(t, jsonlog.Config{Path: path}), open(t, jsonlog.Config{Path: path}), holdLock(t, path)
		_, err := other.WriteString(`{"request_id":"other",`)
		require.NoError(t, err)

		done := make(chan error, 3)
		go func() { _, err := writer.Store(t.Context(), usagestore.Event{RequestID: "ours"}); done <- err }()
		go func() { _, err := reader.Report(t.Context(), usagestore.Filter{}); done <- err }()
		time.Sleep(time.Second)
		go func() { done <- writer.Close(t.Context()) }()
		time.Sleep(time.Second)
		require.Empty(t, done)

		_, err = other.WriteString(`"created_at":"1999-01-01"}` + "\n")
		require.NoError(t, errors.Join(err, other.Close()))
		require.NoError(t, errors.Join(<-done, <-done, <-done))
		assert.Zero(t, reader.Stats().Unreadable)
		assert.Equal(t, []string{"other", "ours"}, requestIDs(t, reader))
	})
}

func TestALockThatIsNeverGivenUpIsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := t.TempDir() + "/usage.jsonl"
		store, other := open(t, jsonlog.Config{Path: path}), holdLock(t, path)
		_, err := store.Store(t.Context(), usagestore.Event{})
		require.ErrorIs(t, err, usagestore.ErrUnavailable)
		require.ErrorContains(t, err, "locked by another process for 30s")

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = store.Report(ctx, usagestore.Filter{})
		require.ErrorIs(t, err, context.DeadlineExceeded)

		require.NoError(t, other.Close())
		add(t, store, "later")
		assert.Equal(t, []string{"later"}, requestIDs(t, store))
	})
}

func TestAClosedStoreRefuses(t *testing.T) {
	inBothModes(t, func(t *testing.T, path string) {
		store := open(t, jsonlog.Config{Path: path})
		add(t, store, "a", "b")
		var errs []error
		for _, err := range store.Events(t.Context(), usagestore.Filter{}) {
			errs = append(errs, err)
			require.NoError(t, store.Close(t.Context()))
		}
		assert.Equal(t, []error{nil, usagestore.ErrClosed}, errs)
		_, err := store.Store(t.Context(), usagestore.Event{})
		assert.ErrorIs(t, err, usagestore.ErrClosed)
		_, err = store.Summarize(t.Context(), usagestore.Query{})
		assert.ErrorIs(t, err, usagestore.ErrClosed)
	})
}
