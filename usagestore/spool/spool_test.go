//go:build linux || darwin

package spool_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore/spool"
)

func newDir(t *testing.T) (*spool.Dir, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "var", "spool")
	return openDir(t, path), path
}

func openDir(t *testing.T, path string) *spool.Dir {
	t.Helper()
	dir, err := spool.New(path, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return dir
}

// drain consumes all that a new reader can get.
func drain(t *testing.T, dir *spool.Dir) (all []string) {
	t.Helper()
	for reader := dir.NewReader(); ; {
		lines, err := reader.Next(7)
		if !assert.NoError(t, err) || len(lines) == 0 {
			return all
		}
		for _, line := range lines {
			all = append(all, string(line))
		}
		assert.NoError(t, reader.Consume())
	}
}

func names(t *testing.T, path string) (all []string) {
	t.Helper()
	entries, err := os.ReadDir(path)
	require.NoError(t, err)
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

func TestNamesAndModes(t *testing.T) {
	dir, path := newDir(t)
	require.NoError(t, dir.Append([]byte("a\n")))
	require.NoError(t, dir.Append([]byte("b\nc\n")))
	writer := fmt.Sprintf(`^usage-spool-[A-Za-z0-9._-]+-%d\.jsonl`, os.Getpid())
	assert.Regexp(t, writer+"$", strings.Join(names(t, path), " "))

	reader := dir.NewReader()
	_, err := reader.Next(1)
	require.NoError(t, err)
	require.NoError(t, reader.Consume())
	require.NoError(t, reader.Release())
	assert.Regexp(t, writer+`\.replay-[A-Za-z0-9._-]+-\d+-\d+$`, strings.Join(names(t, path), " "))

	require.NoError(t, dir.Reject([]byte("x\n")))
	require.NoError(t, filepath.Walk(filepath.Dir(path), func(name string, info fs.FileInfo, err error) error {
		assert.Equal(t, map[bool]fs.FileMode{false: 0o600, true: 0o700}[info.IsDir()], info.Mode().Perm(), name)
		return err
	}))

	others := []string{".tmp-1-1", "notes.jsonl", "usage-spool-a b.jsonl", "usage-spool-a.jsonl~"}
	for _, name := range others {
		require.NoError(t, os.WriteFile(filepath.Join(path, name), []byte("not ours\n"), 0o600))
	}
	files, size, err := dir.Backlog()
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 4}, []int64{int64(files), size})
	assert.Equal(t, []string{"b", "c"}, drain(t, dir))
	assert.ElementsMatch(t, append(others, "rejected"), names(t, path))

	moved, err := dir.Restore()
	require.NoError(t, err)
	assert.Equal(t, 1, moved)
	assert.Equal(t, []string{"x"}, drain(t, dir))
}

func TestLinesComeAgainUntilTheyAreConsumed(t *testing.T) {
	dir, _ := newDir(t)
	require.NoError(t, dir.Append([]byte("a\nb\nc\n")))
	reader := dir.NewReader()
	for range 2 {
		lines, err := reader.Next(2)
		require.NoError(t, err)
		assert.Equal(t, [][]byte{[]byte("a"), []byte("b")}, lines)
	}
	require.NoError(t, dir.Append([]byte("d\n")))
	assert.Equal(t, []string{"d"}, drain(t, dir), "the first file is held")
	require.NoError(t, reader.Release())
	assert.Equal(t, []string{"a", "b", "c"}, drain(t, dir))
}

func TestAJournalIsItsOwnersUntilItIsReleased(t *testing.T) {
	dir, path := newDir(t)
	for _, keep := range []bool{false, true} {
		journal, err := dir.NewJournal()
		require.NoError(t, err)
		require.NoError(t, journal.Write([]byte("a\n")))
		require.NoError(t, journal.Write([]byte("b\n")))
		assert.Empty(t, drain(t, dir))
		lines, err := journal.Lines()
		require.NoError(t, err)
		assert.Equal(t, "a\nb\n", string(lines))

		if keep {
			require.NoError(t, journal.Release())
			assert.Equal(t, []string{"a", "b"}, drain(t, dir))
		} else {
			require.NoError(t, journal.Discard())
		}
		assert.Empty(t, names(t, path))
	}
}

// A child has copies of its parent's descriptors between its fork and its exec.
func TestAStartingChildKeepsNoFileLocked(t *testing.T) {
	dir, _ := newDir(t)
	var starter sync.WaitGroup
	starter.Go(func() {
		for t.Context().Err() == nil {
			assert.NoError(t, exec.Command("true").Run())
		}
	})
	t.Cleanup(starter.Wait)

	for range 300 {
		require.NoError(t, dir.Append([]byte("a\n")))
		require.Equal(t, []string{"a"}, drain(t, dir))
	}
}

func TestALongLineIsRejectedAndItsNeighboursAreNot(t *testing.T) {
	dir, path := newDir(t)
	fits, long := strings.Repeat("x", spool.MaxLineBytes-1), strings.Repeat("y", spool.MaxLineBytes)
	require.NoError(t, dir.Append([]byte("a\n"+long+"\n"+fits+"\nb\n")))
	assert.True(t, slices.Equal([]string{"a", fits, "b"}, drain(t, dir)))
	rejected := filepath.Join(path, "rejected")
	kept, err := os.ReadFile(filepath.Join(rejected, names(t, rejected)[0]))
	require.NoError(t, err)
	assert.Len(t, bytes.TrimSpace(kept), len(long))
}

func TestAFullDiskDamagesNoEarlierLine(t *testing.T) {
	const child = "TOLLGATE_TEST_FULL_DISK" // the limit holds for the whole process
	if os.Getenv(child) == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		cmd.Env = append(os.Environ(), child+"=1")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "--- PASS: "+t.Name())
		return
	}

	dir, _ := newDir(t)
	journal, err := dir.NewJournal()
	require.NoError(t, err)
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 20, Max: limit.Max}))
	for _, write := range []func([]byte) error{dir.Append, journal.Write} {
		require.NoError(t, write([]byte("before\n")))
		require.ErrorIs(t, write([]byte("this one fits only in part\n")), syscall.EFBIG)
		require.NoError(t, write([]byte("after\n")))
	}
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	require.NoError(t, journal.Release())
	assert.Equal(t, []string{"before", "after", "before", "after"}, drain(t, dir))
}

// perlPeer appends, claims and replays by the rules of the Perl module.
const perlPeer = `
use strict; use Fcntl ':flock';
my ($dir, $n) = ($ARGV[0], 0);
sub owned { my ($f, $path, $how) = @_; flock($f, $how) or return; my @a = stat $f; my @b = stat $path; @b && "@a[0,1]" eq "@b[0,1]" }
for my $i (0 .. 199) {
	my $own = "$dir/usage-spool-perl-$$.jsonl";
	while (1) { open my $f, '>>', $own or die $!; owned($f, $own, LOCK_EX) or next; print $f "perl $i\n"; close $f or die $!; last }
	next if $i % 10;
	for my $path (glob "$dir/usage-spool-*.jsonl") {
		open my $f, '<', $path or next;
		rename $path, "$path.replay-perl-$$-" . ++$n or die $! if owned($f, $path, LOCK_EX | LOCK_NB);
	}
	for my $path (glob "$dir/usage-spool-*.jsonl.replay-*") {
		open my $f, '<', $path or next;
		owned($f, $path, LOCK_EX | LOCK_NB) or next;
		print <$f>; unlink $path or die $!;
	}
}`

func TestWritersAndReadersInGoAndPerlShareADirectory(t *testing.T) {
	dir, path := newDir(t)
	require.NoError(t, dir.Create())
	if _, err := exec.LookPath("perl"); err != nil && os.Getenv("CI") == "" {
		t.Skip("perl is not installed")
	}

	var mu sync.Mutex
	var got, want []string
	collect := func(lines []string) {
		mu.Lock()
		defer mu.Unlock()
		got = append(got, lines...)
	}
	var peers sync.WaitGroup
	peers.Go(func() {
		output, err := exec.Command("perl", "-e", perlPeer, path).CombinedOutput()
		assert.NoError(t, err, "%s", output)
		collect(strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' }))
	})
	for _, name := range []string{"perl", "first", "second"} {
		for i := range 200 {
			want = append(want, fmt.Sprint(name, " ", i))
		}
		if name == "perl" {
			continue
		}
		own := openDir(t, path)
		peers.Go(func() {
			for i := range 200 {
				line := fmt.Appendln(nil, name, i)
				if i%2 == 0 {
					assert.NoError(t, own.Append(line))
				} else if journal, err := own.NewJournal(); assert.NoError(t, err) {
					assert.NoError(t, journal.Write(line))
					assert.NoError(t, journal.Release())
				}
				if i%10 == 0 {
					collect(drain(t, own))
				}
			}
		})
	}
	peers.Wait()
	assert.ElementsMatch(t, want, append(got, drain(t, dir)...))
	assert.Empty(t, names(t, path))
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("\ufeffa\r\n\r\n\x00\x00b\n \nc"), uint8(2))
	f.Add([]byte("\n\n"), uint8(0))
	f.Fuzz(func(t *testing.T, content []byte, stopAfter uint8) {
		dir, path := newDir(t)
		require.NoError(t, os.MkdirAll(path, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(path, "usage-spool-a-1.jsonl"), content, 0o600))
		var want, got []string
		for line := range strings.Lines(string(content)) {
			line = strings.Trim(line, " \t\r\n\x00\ufeff")
			if line != "" {
				want = append(want, line)
			}
		}

		reader := dir.NewReader()
		lines, err := reader.Next(int(stopAfter) + 1)
		require.NoError(t, err)
		for _, line := range lines {
			got = append(got, string(line))
		}
		require.NoError(t, reader.Consume())
		require.NoError(t, reader.Release())
		require.Equal(t, want, append(got, drain(t, dir)...))
		require.Empty(t, names(t, path))
	})
}

func TestFilesFollowTheGroupRightsOfTheirDirectory(t *testing.T) {
	for dirMode, want := range map[fs.FileMode][2]fs.FileMode{0o700: {0o600, 0o700}, 0o770: {0o660, 0o770}, 0o755: {0o640, 0o750}} {
		path := t.TempDir()
		require.NoError(t, os.Chmod(path, dirMode))
		group := os.Getgid()
		if os.Getuid() == 0 && dirMode != 0o700 {
			group = 4242 // not our own, and the directory has no setgid bit to pass it on
			require.NoError(t, os.Chown(path, -1, group))
		}
		dir := openDir(t, path)
		require.NoError(t, dir.Append([]byte("a\nb\n")))
		reader := dir.NewReader()
		_, err := reader.Next(1)
		require.NoError(t, errors.Join(err, reader.Consume(), reader.Release())) // which rewrites the file
		require.NoError(t, errors.Join(dir.Append([]byte("c\n")), dir.Reject([]byte("d\n"))))
		for _, create := range []func() (*spool.Journal, error){dir.NewJournal, dir.NewNotes} {
			journal, err := create()
			require.NoError(t, errors.Join(err, journal.Release()))
		}

		seen := 0
		require.NoError(t, filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
			if name != path {
				seen++
				assert.Equal(t, want[map[bool]int{true: 1}[info.IsDir()]], info.Mode().Perm(), name)
				assert.EqualValues(t, group, info.Sys().(*syscall.Stat_t).Gid, name)
			}
			return err
		}))
		assert.Equal(t, 6, seen)
	}
}

func TestNotesAreForNoReaderAndClaimedOnlyOnceTheyAreFree(t *testing.T) {
	dir, _ := newDir(t)
	notes, err := dir.NewNotes()
	require.NoError(t, errors.Join(err, notes.Write([]byte("a\n"))))
	held, err := dir.ClaimNotes()
	require.NoError(t, err)
	assert.Nil(t, held)

	require.NoError(t, notes.Release())
	assert.Empty(t, drain(t, dir))
	claimed, err := dir.ClaimNotes()
	require.NoError(t, err)
	lines, err := claimed.Lines()
	require.NoError(t, errors.Join(err, claimed.Discard()))
	assert.Equal(t, "a\n", string(lines))
}
